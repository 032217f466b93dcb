"""What people ask about an image, worked out from its header."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from resample_cli.core.affine import is_sheared
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Layout, ReadOptions
from resample_cli.formats.disk import files_under
from resample_cli.formats.image import Image, tidy
from resample_cli.jobs.folders import Search
from resample_cli.jobs.grid_report import grid_fields
from resample_cli.jobs.inputs import find_inputs, stacked
from resample_cli.jobs.job import open_input
from resample_cli.jobs.partners import partners_for, patterns_of
from resample_cli.jobs.result import Result
from resample_cli.jobs.tasks import Task
from resample_cli.planning.orientation import body_letters, oblique_degrees
from resample_cli.requests.base import Request

_IMAGE_KEYS = (
    *("axes", "lengths", "orientation", "field_of_view", "affine", "labels", "bytes"),
    *("oblique_degrees", "is_sheared", "forms_agree", "frame_seconds", "channel_names"),
)


def inputs_to_describe(
    locations: Sequence[str], search: Search, request: Request, is_stack: bool
) -> list[Task]:
    tasks, patterns = find_inputs(locations, search), patterns_of(request)
    if is_stack and tasks and not any(task.error for task in tasks):
        tasks = [stacked(locations[0], tasks)]
    return [replace(task, partners=partners_for(task.input, patterns)) for task in tasks]


def describe(result: Result, request: Request, reading: ReadOptions) -> dict[str, Any]:
    """The keys of `info --json`, for the part that the request selects. It fills in `result`."""
    task, layout, on_disk = result.task, Layout(), None
    with result.catching():
        if task.error:
            raise ResampleError(task.error)
        with closing(open_input(task, reading, result.warn)) as reader:
            part = request.with_partners(dict(task.partners)).part_of(reader.image, result.warn)
            layout = reader.layout()
            on_disk = sum(file.stat().st_size for file in files_under(set(reader.files))) or None
            result.describe(None, part.of(reader.image))
    return {
        "input": task.input,
        "status": result.status,
        **grid_fields(result.image),
        **(dict.fromkeys(_IMAGE_KEYS) if result.image is None else _image_fields(result.image)),
        **layout._asdict(),
        "bytes_on_disk": on_disk,
        "warnings": result.warnings,
        "error": result.error and f"{task.input}: {result.error}",
    }


def _image_fields(image: Image) -> dict[str, Any]:
    spatial, affine = "XYZ"[: image.spatial_rank], image.affine
    lengths = {a: image.length(a) for a in image.axes if a in spatial or image.length(a) > 1}
    pairs = zip(image.spatial_shape, image.spacing, strict=False)
    extents = [None if step is None else tidy(length * step) for length, step in pairs]
    return {
        "axes": "".join(lengths),
        "lengths": lengths,
        "orientation": body_letters(image),
        "field_of_view": extents if any(extents) else None,
        "affine": None if affine is None else affine.tolist(),
        "labels": image.is_labels,
        "bytes": image.nbytes,
        "oblique_degrees": None if affine is None else round(oblique_degrees(affine), 4),
        "is_sheared": None if affine is None else is_sheared(affine),
        "forms_agree": image.forms_agree,
        "frame_seconds": image.frame_seconds if "T" in lengths else None,
        "channel_names": list(image.channel_names) or None,
    }
