from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from resample_cli.cli import terminal
from resample_cli.cli.grid_options import Down, Up
from resample_cli.cli.options import Panel, option
from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.filters import FILTER_NAMES, RADIAL_NAMES, named_filter
from resample_cli.jobs.drafts import Drafts
from resample_cli.requests import parsing
from resample_cli.requests.parsing import check_extension

EXAMPLES = (
    "resample filter lanczos --up 2 -o lanczos.npy",
    "resample filter kaiser --down 4 --preview kaiser.png",
)


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"{', '.join(FILTER_NAMES)}.")],
    up: Up = "1",
    down: Down = "1",
    output: Annotated[
        Path | None, option(Panel.MOST_USED, "--output -o", "FILE.npy", "Where to save the taps.")
    ] = None,
    preview: Annotated[
        Path | None,
        option(
            Panel.MOST_USED, "--preview", "FILE.png", "Plot the taps and the frequency response."
        ),
    ] = None,
    force: Annotated[
        bool, option(Panel.MOST_USED, "--force", None, "Replace existing files.")
    ] = False,
) -> None:
    """Save or plot the taps of a named filter, scaled to sum to 1."""
    parsing.choice(name, "NAME", FILTER_NAMES)
    if output is None and preview is None:
        raise UsageError("give -o FILE.npy to save the filter, or --preview FILE.png to plot it.")
    check_extension(output, "-o", ".npy")
    check_extension(preview, "--preview", ".png")
    ups, downs = parsing.factors(up, "--up"), parsing.factors(down, "--down")
    with parsing.blaming(name):
        taps = _design(name, ups, downs)
    for path in (output, preview):
        if path is not None and path.exists() and not force:
            raise ResampleError(f"{path} exists; replace it with --force.")
    drafts = Drafts()
    if output is not None:
        drafts.publish_file(output, lambda file: np.save(file, taps), force)
        terminal.emit(str(output))
    if preview is not None:
        from resample_cli.preview import pictures

        pictures.save(
            pictures.draw_filter(taps, name, max(ups[0], downs[0])), preview, force, drafts
        )
        terminal.emit(str(preview))


def _design(name: str, up: tuple[int, ...], down: tuple[int, ...]) -> Floats:
    """1-D where one filter serves every axis, else 2-D and indexed [y, x]."""
    x, y, z = zip((*up, 1)[:3], (*down, 1)[:3], strict=True)
    is_one_dimensional = x == y and name not in RADIAL_NAMES
    if z != (1, 1) and not (is_one_dimensional and z == x):
        raise ResampleError("one file cannot hold another filter for Z; give upfirdn the name.")
    return named_filter(name, *zip(*([x] if is_one_dimensional else [y, x]), strict=True))
