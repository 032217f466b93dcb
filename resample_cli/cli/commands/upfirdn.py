from typing import Annotated

from resample_cli.cli.common import Common
from resample_cli.cli.execute import execute
from resample_cli.cli.grid_options import Down, Up
from resample_cli.cli.groups import PartFlags
from resample_cli.cli.options import Panel, option, with_option_groups
from resample_cli.core.filters import FILTER_NAMES
from resample_cli.core.upfirdn import EDGES
from resample_cli.requests.upfirdn import Upfirdn

EXAMPLES = (
    "resample upfirdn img.tif --filter lanczos.npy --up 2",
    "resample upfirdn img.tif --filter kaiser --up 3 --down 2 --edge reflect",
    "resample upfirdn img.tif --filter 1,3,3,1 --up 2 --pad 2 1 2 1 --gain 1",
)


@with_option_groups
def command(
    part: PartFlags,
    common: Common,
    taps: Annotated[
        str,
        option(
            Panel.MOST_USED, "--filter", "F", f"A .npy file, numbers, or {', '.join(FILTER_NAMES)}."
        ),
    ],
    up: Up = "1",
    down: Down = "1",
    pad: Annotated[
        str,
        option(
            Panel.FILTER, "--pad", "P...", "same, one number, X Y, or X0 X1 Y0 Y1; below 0 crops."
        ),
    ] = "same",
    gain: Annotated[
        str, option(Panel.FILTER, "--gain", "G", "A factor; auto keeps brightness.")
    ] = "auto",
    flip: Annotated[
        bool, option(Panel.FILTER, "--flip-filter", None, "Correlate instead of convolving.")
    ] = False,
    edge: Annotated[
        str, option(Panel.FILTER, "--edge", "MODE", f"What lies outside: {', '.join(EDGES)}.")
    ] = "zero",
) -> None:
    """Upsample, filter and downsample each XY plane, as StyleGAN3 does.

    A 1-D filter runs along X and Y, and along Z if a third factor is above 1.
    """
    execute(common, Upfirdn(taps, up, down, pad, gain, flip, edge, part.checked()))
