from typing import Annotated

from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import Nan, PartFlags, ValueFlags
from resample_cli.cli.options import Panel, option, with_option_groups
from resample_cli.requests.pyramid import Pyramid

EXAMPLES = (
    "resample pyramid brain.tif -o brain.ome.zarr",
    "resample pyramid slide.svs -o slide.ome.tif",
    "resample pyramid mask.tif -o brain.ome.zarr/labels/mask",
    "resample pyramid big.ome.zarr --levels 5 --cluster tcp://head:8786",
)


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    levels: Annotated[
        int | None,
        option(
            Panel.MOST_USED,
            "--levels",
            "N",
            "How many, counting the full size. Default: until one fits a chunk.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        option(
            Panel.MOST_USED,
            "--method",
            "M",
            "As for resize. Default: area, or label for labels.",
        ),
    ] = None,
    nan: Nan = None,
) -> None:
    """Write an OME-Zarr or OME-TIFF with smaller levels, for viewers."""
    execute(common, Pyramid(levels, method, part.checked(), values.checked(nan)))
