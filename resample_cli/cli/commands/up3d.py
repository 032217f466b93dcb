from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.grid_options import Scale, Size
from resample_cli.cli.groups import PartFlags
from resample_cli.cli.options import with_option_groups
from resample_cli.requests.up3d import Up3d

EXAMPLES = (
    "resample up3d scan.nii --scale 2 2 2",
    "resample up3d stack.tif --size 512 512 96 -o big.tif",
    "find . -name '*.nii.gz' | resample up3d --files-from - --scale 2 -o out/",
)


@with_option_groups
def command(part: PartFlags, common: Common, scale: Scale = None, size: Size = None) -> None:
    """Repeat voxels, bit for bit, as PyTorch's nearest upsampling does.

    Pick this for whole factors, or to match a network. At other factors it
    leans to the first voxel, where resize --method nearest stays centred.
    """
    execute(common, Up3d(scale, size, part.checked()))
