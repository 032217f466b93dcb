from typing import Annotated

from resample_cli.cli import groups
from resample_cli.cli.common import Common, option, with_option_groups
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import PartFlags, ValueFlags
from resample_cli.requests.pyramid import Pyramid

EXAMPLES = (
    "resample pyramid brain.tif -o brain.ome.zarr",
    "resample pyramid slide.svs -o slide.ome.tif",
    "resample pyramid cells.ome.zarr --levels 5 --method label --cluster tcp://head:8786",
)

_LEVELS = "Levels"


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    levels: Annotated[
        int | None,
        option(
            _LEVELS,
            "--levels",
            "N",
            "How many, with the full size. Default: until one fits a chunk.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        option(
            _LEVELS,
            "--method",
            "M",
            "As for resize. Default: area, or label for a file that says it holds labels.",
        ),
    ] = None,
    nan: groups.Nan = None,
) -> None:
    """Write an OME-Zarr or an OME-TIFF with the image at full size and at each smaller level."""
    execute(common, Pyramid(levels, method, part.checked(), values.checked(nan)))
