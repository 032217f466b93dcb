from resample_cli.cli import common as options
from resample_cli.cli import parsing
from resample_cli.cli.common import Common, with_common_options
from resample_cli.cli.execute import execute
from resample_cli.pipeline.operators import Up3d
from resample_cli.pipeline.sizing import Scale, Size
from resample_cli.pipeline.tasks import Naming

EXAMPLES = (
    "resample up3d scan.nii --scale 2 2 2",
    "resample up3d stack.tif --size 512 512 96 -o big.tif",
    "find . -name '*.nii.gz' | resample up3d --files-from - --scale 2 -o out/ --json",
)


@with_common_options
def command(common: Common, scale: options.Scale = None, size: options.Size = None) -> None:
    """Repeat voxels, bit for bit, as PyTorch's nearest upsampling does.

    Pick this for whole factors, or to match a network.
    At other factors it leans to the first voxel: `resize --method nearest` is the centred rule.
    """
    parsing.only_one({"--scale": scale, "--size": size})
    sizing = Scale(parsing.scales(scale or "")) if size is None else Size(parsing.sizes(size))
    execute(common, Up3d(sizing), Naming.parse(common.output, "up3d"))
