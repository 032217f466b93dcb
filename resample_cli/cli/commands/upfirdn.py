from typing import Annotated

from resample_cli.cli import parsing
from resample_cli.cli.common import Common, option, with_common_options
from resample_cli.cli.execute import execute
from resample_cli.cli.filter_options import FILTER, Down, Up, read_filter
from resample_cli.cli.variadic import split
from resample_cli.core.filters import FILTER_NAMES
from resample_cli.core.units import parse_number
from resample_cli.core.upfirdn import EDGES, check_pads, pads_xy
from resample_cli.pipeline.operators import Upfirdn
from resample_cli.pipeline.tasks import Naming

EXAMPLES = (
    "resample upfirdn img.tif --filter lanczos.npy --up 2",
    "resample upfirdn img.tif --filter kaiser --up 3 --down 2 --edge reflect",
    "resample upfirdn img.tif --filter 1,3,3,1 --up 2 --pad 2 1 2 1 --gain 1 --dtype float32",
)


@with_common_options
def command(
    common: Common,
    taps: Annotated[
        str,
        option(FILTER, "--filter", "F", f"A .npy file, numbers, or {', '.join(FILTER_NAMES)}."),
    ],
    up: Up = "1",
    down: Down = "1",
    pad: Annotated[
        str,
        option(FILTER, "--pad", "P...", "same, one number, X Y, or X0 X1 Y0 Y1; below 0 crops."),
    ] = "same",
    gain: Annotated[
        str, option(FILTER, "--gain", "G", "A factor, or auto to keep the brightness.")
    ] = "auto",
    flip: Annotated[
        bool, option(FILTER, "--flip-filter", None, "Correlate instead of convolving.")
    ] = False,
    edge: Annotated[
        str, option(FILTER, "--edge", "MODE", f"What lies outside: {', '.join(EDGES)}.")
    ] = "zero",
) -> None:
    """Upsample, filter and downsample every XY plane, as StyleGAN3's upfirdn2d does.

    A 1-D filter runs along X and Y, and along Z too where a third factor is above 1.
    """
    request = Upfirdn(
        filter=read_filter(taps),
        up=parsing.factors(up, "--up"),
        down=parsing.factors(down, "--down"),
        pads=None if pad == "same" else _pads(pad),
        gain=None if gain == "auto" else float(parse_number(gain, "--gain")),
        flip=flip,
        edge=parsing.choice(edge, "--edge", EDGES),
    )
    with parsing.blaming("--filter"):
        request.filters()
    execute(common, request, Naming.parse(common.output, "upfirdn"))


def _pads(text: str) -> tuple[tuple[int, int], tuple[int, int]]:
    pads = [parsing.whole(word, "--pad") for word in split(text)]
    with parsing.blaming("--pad"):
        check_pads(pads)
        return pads_xy(pads)
