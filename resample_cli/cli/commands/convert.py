from resample_cli.cli import groups
from resample_cli.cli.common import Common, with_option_groups
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import PartFlags, ValueFlags
from resample_cli.requests.resize import Convert

EXAMPLES = (
    "resample convert t1.nii.gz --orient RAS",
    "resample convert stack.tif --channel GFP --crop 100:612 100:612 : -o part.ome.zarr",
    "resample convert stack.tif --dtype uint8 --rescale 0.1% 99.9%",
)


@with_option_groups
def command(
    part: PartFlags,
    values: ValueFlags,
    common: Common,
    orient: groups.Orient = None,
    crop_or_pad: groups.CropOrPad = None,
    fill: groups.Fill = None,
) -> None:
    """Crop, turn, pad or store an image in another way, without interpolating."""
    execute(common, Convert(orient, crop_or_pad, fill, part.checked(), values.checked()))
