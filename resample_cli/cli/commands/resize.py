from typing import Annotated

from resample_cli.cli import common as options
from resample_cli.cli import groups
from resample_cli.cli.common import GRID, Common, option, with_option_groups
from resample_cli.cli.execute import execute
from resample_cli.cli.groups import METHOD, PartFlags, ValueFlags
from resample_cli.core.resize import METHODS
from resample_cli.requests.grids import GridOptions
from resample_cli.requests.resize import Resize

EXAMPLES = (
    "resample resize ct.nii.gz --spacing 1mm --method cubic",
    "resample resize mask.nii.gz --like ct_resize.nii.gz --labels",
    "resample resize ct.nii.gz --orient RAS --spacing 1.5mm --crop-or-pad 192 192 128",
    "resample resize slices/ --stack --scale 1/4 -o small.ome.tif",
)


@with_option_groups
def command(
    values: ValueFlags,
    part: PartFlags,
    common: Common,
    scale: options.Scale = None,
    size: options.Size = None,
    spacing: Annotated[
        str | None,
        option(GRID, "--spacing", "D...", "A voxel size such as 1mm, or iso for the finest axis."),
    ] = None,
    like: Annotated[
        str | None, option(GRID, "--like", "REF", "Take this image's grid, by world coordinates.")
    ] = None,
    orient: groups.Orient = None,
    deoblique: Annotated[
        bool, option(GRID, "--deoblique", None, "Undo any tilt or shear, along the world's axes.")
    ] = False,
    crop_or_pad: groups.CropOrPad = None,
    fill: groups.Fill = None,
    align: Annotated[
        str | None,
        option(GRID, "--align", "RULE", "center (the default), origin, corners or edges."),
    ] = None,
    method: Annotated[
        str | None,
        option(
            METHOD,
            "--method",
            "M...",
            f"{', '.join(METHODS)}; or one for each axis. "
            "Default: linear, or label for a file that says it holds labels.",
            autocompletion=lambda: list(METHODS),
        ),
    ] = None,
    no_antialias: Annotated[
        bool, option(METHOD, "--no-antialias", None, "Do not widen the filter when shrinking.")
    ] = False,
    nan: groups.Nan = None,
) -> None:
    """Put an image on a new grid: by scale, size or spacing, turned, or like another image."""
    grid = GridOptions(scale, size, spacing, align, orient, deoblique, crop_or_pad, fill)
    execute(
        common, Resize(grid, like, method, not no_antialias, part.checked(), values.checked(nan))
    )
