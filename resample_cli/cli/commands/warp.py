from typing import Annotated

from resample_cli.cli import grid_options
from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import Nan, PartFlags, ValueFlags
from resample_cli.cli.options import Panel, option, with_option_groups
from resample_cli.core.points import POINT_METHODS
from resample_cli.requests.warp import Warping

EXAMPLES = (
    "resample warp t1.nii --like mni.nii -t 1Warp.nii.gz -t 0GenericAffine.mat",
    "resample warp atlas.nii --like t1.nii -t inv:0GenericAffine.mat --labels",
    "resample warp func.nii --like highres.nii -t fsl:func2highres.mat",
)


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    transform: Annotated[
        list[str] | None,
        option(
            Panel.MOST_USED,
            "--transform -t",
            "FILE",
            "A matrix or a field. Repeat it in the order of antsApplyTransforms. "
            "Prefixes: inv:, fsl:, ras: and positions:.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        option(
            Panel.MOST_USED,
            "--like",
            "REF",
            "Take this image's grid, such as the fixed image's.",
        ),
    ] = None,
    spacing: Annotated[
        str | None,
        option(
            Panel.MOST_USED, "--spacing", "D...", "Give that grid another voxel size, such as 2mm."
        ),
    ] = None,
    fill: grid_options.Fill = None,
    method: Annotated[
        str | None,
        option(
            Panel.MOST_USED,
            "--method",
            "M",
            f"{', '.join(POINT_METHODS)}. Default: linear, or label for labels.",
            autocompletion=lambda: list(POINT_METHODS),
        ),
    ] = None,
    antialias: Annotated[
        bool, option(Panel.VALUES, "--antialias", None, "Average where the new voxels are larger.")
    ] = False,
    modulate: Annotated[
        bool, option(Panel.VALUES, "--modulate", None, "Multiply by the Jacobian, to keep amounts.")
    ] = False,
    nan: Nan = None,
) -> None:
    """Apply a registration's matrices and fields, interpolating once."""
    options = like, spacing, method, antialias, fill, modulate
    execute(common, Warping(transform or (), *options, part.checked(), values.checked(nan)))
