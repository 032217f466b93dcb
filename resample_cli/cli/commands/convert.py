from resample_cli.cli import grid_options
from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import PartFlags, ValueFlags
from resample_cli.cli.options import with_option_groups
from resample_cli.requests.resize import Convert

EXAMPLES = (
    "resample convert dicom/ -o ct.nii.gz",
    "resample convert t1.nii.gz --orient RAS",
    "resample convert stack.tif --channel GFP --crop 0:512 0:512 -o part.ome.zarr",
    "resample convert stack.tif --dtype uint8 --rescale 0.1% 99.9%",
)


@with_option_groups
def command(
    common: Common,
    part: PartFlags,
    values: ValueFlags,
    orient: grid_options.Orient = None,
    crop_or_pad: grid_options.CropOrPad = None,
    fill: grid_options.Fill = None,
) -> None:
    """Change the format, crop, turn or pad, without interpolating."""
    execute(common, Convert(orient, crop_or_pad, fill, part.checked(), values.checked()))
