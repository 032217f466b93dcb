from typing import Annotated

from resample_cli.cli import common as options
from resample_cli.cli.common import GRID, Common, option, with_common_options
from resample_cli.cli.execute import execute
from resample_cli.core.resize import METHODS
from resample_cli.requests.resize import Resize

EXAMPLES = (
    "resample resize ct.nii.gz --spacing 1mm --method cubic",
    "resample resize mask.nii.gz --like ct_resize.nii.gz --method label",
    "resample resize slices/ --stack --scale 1/4 -o small.ome.tif",
)

_METHOD = "Method"


@with_common_options
def command(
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
    align: Annotated[
        str | None, option(GRID, "--align", "RULE", "center (the default), origin or corners.")
    ] = None,
    fill: Annotated[
        str | None, option(GRID, "--fill", "V", "With --like, the value outside. Default: 0.")
    ] = None,
    method: Annotated[
        str | None,
        option(
            _METHOD,
            "--method",
            "M...",
            f"{', '.join(METHODS)}; or one for each axis. "
            "Default: linear, or label for a file that says it holds labels.",
            autocompletion=lambda: list(METHODS),
        ),
    ] = None,
    no_antialias: Annotated[
        bool, option(_METHOD, "--no-antialias", None, "Do not widen the filter when shrinking.")
    ] = False,
) -> None:
    """Put an image on a new grid: by scale, size, voxel spacing, or like another image."""
    execute(common, Resize(scale, size, spacing, like, align, fill, method, not no_antialias))
