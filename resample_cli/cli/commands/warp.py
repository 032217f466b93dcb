from typing import Annotated

from resample_cli.cli import groups
from resample_cli.cli.common import GRID, Common, option, with_option_groups
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import METHOD, PartFlags, ValueFlags
from resample_cli.core.points import POINT_METHODS
from resample_cli.requests.warp import Warping

EXAMPLES = (
    "resample warp t1.nii.gz --like mni.nii.gz -t 1Warp.nii.gz -t 0GenericAffine.mat",
    "resample warp atlas.nii.gz --like t1.nii.gz -t inv:affine.mat -t 1InverseWarp.nii.gz --labels",
    "resample warp func.nii.gz --like highres.nii.gz -t fsl:func2highres.mat",
)


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    transform: Annotated[
        list[str] | None,
        option(
            GRID,
            "--transform -t",
            "FILE",
            "A matrix or a field. Repeat it in the order of antsApplyTransforms. "
            "Prefixes: inv:, fsl:, ras: and positions:.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        option(GRID, "--like", "REF", "The output's grid. Default: the first transform's own."),
    ] = None,
    spacing: Annotated[
        str | None, option(GRID, "--spacing", "D...", "Give that grid a voxel size such as 2mm.")
    ] = None,
    fill: groups.Fill = None,
    method: Annotated[
        str | None,
        option(
            METHOD,
            "--method",
            "M",
            f"{', '.join(POINT_METHODS)}. Default: linear, or label for labels.",
            autocompletion=lambda: list(POINT_METHODS),
        ),
    ] = None,
    antialias: Annotated[
        bool, option(METHOD, "--antialias", None, "Average where the new voxels are larger.")
    ] = False,
    modulate: Annotated[
        bool, option(METHOD, "--modulate", None, "Multiply by the Jacobian, to keep amounts.")
    ] = False,
    nan: groups.Nan = None,
) -> None:
    """Apply a registration's matrices and fields, with one interpolation."""
    options = like, spacing, method, antialias, fill, modulate
    execute(common, Warping(transform or (), *options, part.checked(), values.checked(nan)))
