from contextlib import closing
from typing import Any

import typer

from resample_cli.cli import common as options
from resample_cli.cli import terminal
from resample_cli.cli.common import Common
from resample_cli.core.errors import ResampleError
from resample_cli.jobs.info import (
    bytes_on_disk,
    field_of_view,
    grid_fields,
    lengths_text,
    orientation,
    shape_text,
)
from resample_cli.jobs.job import open_input
from resample_cli.jobs.result import Result
from resample_cli.jobs.tasks import Task, find_inputs

EXAMPLES = ("resample info scan.nii.gz", "resample info dataset/ --json | jq .spacing")

_OWN_KEYS = ("axes", "lengths", "orientation", "field_of_view", "affine", "labels", "bytes")


def command(
    inputs: options.Inputs = None,
    files_from: options.FilesFrom = None,
    stack: options.Stack = False,
    series: options.Series = None,
    axes: options.Axes = None,
    input_spacing: options.InputSpacing = None,
    recursive: options.Recursive = False,
    include: options.Include = None,
    as_json: options.Json = False,
) -> None:
    """Show an image's grid, type and size, from its header alone."""
    common = Common(inputs, files_from, stack, series, axes, input_spacing, recursive, include)
    reading, locations = common.read_options(), common.locations()
    tasks = find_inputs(locations, common.search())
    if stack and tasks and not any(task.error for task in tasks):
        tasks = [Task(locations[0], slices=tuple(task.input for task in tasks))]
    results = [Result(task) for task in tasks]
    for result in results:
        on_disk = None
        with result.catching():
            if result.task.error:
                raise ResampleError(result.task.error)
            with closing(open_input(result.task, reading, result.warn)) as reader:
                result.describe(None, reader.image)
                on_disk = bytes_on_disk(reader.files)
        for warning in result.warnings:
            terminal.say("warning", f"{result.task.input}: {warning}")
        if result.error:
            terminal.say("error", f"{result.task.input}: {result.error}")
        if as_json:
            terminal.emit_json(_record(result, on_disk))
        elif not result.error:
            terminal.emit("\n".join(map(terminal.printable, _lines(result, on_disk))))
    if any(result.error for result in results):
        raise typer.Exit(1)


def _record(result: Result, on_disk: int | None) -> dict[str, Any]:
    own: dict[str, Any] = dict.fromkeys(_OWN_KEYS)
    if (image := result.image) is not None:
        spatial = "XYZ"[: image.spatial_rank]
        lengths = {a: image.length(a) for a in image.axes if a in spatial or image.length(a) > 1}
        own = {
            "axes": "".join(lengths),
            "lengths": lengths,
            "orientation": orientation(image),
            "field_of_view": field_of_view(image),
            "affine": None if image.affine is None else image.affine.tolist(),
            "labels": image.is_labels,
            "bytes": image.nbytes,
        }
    return {
        "input": result.task.input,
        "status": result.status,
        **grid_fields(image),
        **own,
        "bytes_on_disk": on_disk,
        "warnings": result.warnings,
        "error": result.error and f"{result.task.input}: {result.error}",
    }


def _lines(result: Result, on_disk: int | None) -> list[str]:
    image, record = result.image, _record(result, on_disk)
    assert image is not None
    scaled = f", times {image.slope:g} plus {image.intercept:g}"
    stored = "" if on_disk is None else f"{terminal.bytes_text(on_disk)} on disk, "
    rows = {
        "shape": shape_text(image),
        "axes": " ".join(f"{axis}={length}" for axis, length in record["lengths"].items()),
        "type": image.dtype.name
        + scaled * ((image.slope, image.intercept) != (1, 0))
        + ", labels" * image.is_labels,
        "voxel size": record["spacing"] and lengths_text(record["spacing"], image.unit),
        "field of view": record["spacing"] and lengths_text(record["field_of_view"], image.unit),
        "orientation": record["orientation"],
        "size": f"{stored}{terminal.bytes_text(image.nbytes)} of voxels",
    }
    return [result.task.input, *(f"  {key:<15}{text or 'not given'}" for key, text in rows.items())]
