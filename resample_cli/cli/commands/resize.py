from typing import Annotated

from resample_cli.cli import grid_options
from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import Nan, PartFlags, ValueFlags
from resample_cli.cli.options import Panel, option, with_option_groups
from resample_cli.core.resize import METHODS
from resample_cli.requests.grids import GridOptions
from resample_cli.requests.resize import Resize

EXAMPLES = (
    "resample resize ct.nii.gz --spacing 1mm --method cubic",
    "resample resize mask.nii.gz --like ct_resize.nii.gz --labels",
    "resample resize t1.nii.gz --orient RAS --spacing 1mm --crop-or-pad 256",
    "resample resize slices/ --stack --scale 1/4 -o small.ome.tif",
)


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    spacing: Annotated[
        str | None,
        option(Panel.MOST_USED, "--spacing", "D...", "A voxel size such as 1mm, or X Y Z, or iso."),
    ] = None,
    scale: grid_options.Scale = None,
    size: grid_options.Size = None,
    like: Annotated[
        str | None, option(Panel.MOST_USED, "--like", "REF", "Take this image's grid.")
    ] = None,
    orient: grid_options.Orient = None,
    deoblique: Annotated[
        bool, option(Panel.GRID, "--deoblique", None, "Undo any tilt or shear.")
    ] = False,
    crop_or_pad: grid_options.CropOrPad = None,
    fill: grid_options.Fill = None,
    align: Annotated[
        str | None,
        option(Panel.GRID, "--align", "RULE", "center (default), origin, corners or edges."),
    ] = None,
    method: Annotated[
        str | None,
        option(
            Panel.MOST_USED,
            "--method",
            "M...",
            f"{', '.join(METHODS)}; or X Y Z. Default: linear, or label for labels.",
            autocompletion=lambda: list(METHODS),
        ),
    ] = None,
    no_antialias: Annotated[
        bool,
        option(Panel.VALUES, "--no-antialias", None, "Do not smooth when shrinking."),
    ] = False,
    nan: Nan = None,
) -> None:
    """Change the voxel size, or put an image on another's grid."""
    grid = GridOptions(scale, size, spacing, align, orient, deoblique, crop_or_pad, fill)
    execute(
        common, Resize(grid, like, method, not no_antialias, part.checked(), values.checked(nan))
    )
