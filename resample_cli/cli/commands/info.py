from typing import Any

import typer

from resample_cli.cli import terminal
from resample_cli.cli.common import Json, SourceFlags
from resample_cli.cli.groups import PartFlags
from resample_cli.cli.options import with_option_groups
from resample_cli.cli.report import report_faults
from resample_cli.formats.image import Image
from resample_cli.jobs.grid_report import lengths_text, shapes_text
from resample_cli.jobs.info import describe, inputs_to_describe
from resample_cli.jobs.partners import with_shared_partners
from resample_cli.jobs.result import Result
from resample_cli.requests.resize import Convert

EXAMPLES = ("resample info scan.nii.gz", "resample info dataset/ --json | jq .spacing")

_MOST_SHAPES = 12


@with_option_groups
def command(part: PartFlags, source: SourceFlags, as_json: Json = False) -> None:
    """Show an image's grid, type and size, from its header alone."""
    reading, locations = source.read_options(), source.locations()
    # What is described is what `convert` would store.
    request = with_shared_partners(Convert(selection=part.checked()))
    tasks = inputs_to_describe(locations, source.search(), request, source.stack)
    results = list(map(Result, tasks))
    for result in results:
        record = describe(result, request, reading)
        report_faults(result)
        if as_json:
            terminal.emit_json(record)
        elif result.image is not None:
            terminal.emit("\n".join(map(terminal.printable, _lines(result.image, record))))
    if any(result.error for result in results):
        raise typer.Exit(1)


def _lines(image: Image, record: dict[str, Any]) -> list[str]:
    on_disk = record["bytes_on_disk"]
    scaled = f", times {image.slope:g} plus {image.intercept:g}"
    stored = "" if on_disk is None else f"{terminal.bytes_text(on_disk)} on disk, "
    rows = {
        "shape": shapes_text([record["shape"]]),
        "axes": " ".join(f"{axis}={length}" for axis, length in record["lengths"].items()),
        "type": image.dtype.name
        + scaled * ((image.slope, image.intercept) != (1, 0))
        + ", labels" * image.is_labels,
        "voxel size": record["spacing"] and lengths_text(record["spacing"], image.unit),
        "field of view": record["spacing"] and lengths_text(record["field_of_view"], image.unit),
        "orientation": record["orientation"],
        "size": f"{stored}{terminal.bytes_text(image.nbytes)} of voxels",
    }
    rows = {key: text or "not given" for key, text in rows.items()} | _rows_that_apply(record)
    return [record["input"], *(f"  {key:<15}{text}" for key, text in rows.items() if text)]


def _rows_that_apply(record: dict[str, Any]) -> dict[str, Any]:
    degrees, seconds = round(record["oblique_degrees"] or 0, 2), record["frame_seconds"]
    return {
        "tilt": degrees and f"{degrees:g} degrees" + ", sheared" * record["is_sheared"],
        "forms": record["forms_agree"] is False and "qform and sform disagree; the sform is used",
        "frames": seconds and f"{seconds:g} s apart",
        "channels": ", ".join(record["channel_names"] or ()),
        "chunks": record["chunks"] and shapes_text([record["chunks"]]),
        "levels": record["levels"] and shapes_text(record["levels"]),
        "series": record["series"] and _series_text(record["series"]),
    }


def _series_text(shapes: list[list[int]]) -> str:
    listed = (f"{n}: {shapes_text([shape])}" for n, shape in enumerate(shapes[:_MOST_SHAPES]))
    more = f" and {len(shapes) - _MOST_SHAPES:,} more" if shapes[_MOST_SHAPES:] else ""
    return ", ".join(listed) + more
