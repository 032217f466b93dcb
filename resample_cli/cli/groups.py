"""The options that select a part and those that treat values, which several commands take."""

from typing import Annotated, NamedTuple

from resample_cli.cli.options import Panel, option
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions

# This one stands outside its group, because `convert` has no use for it.
Nan = Annotated[
    str | None,
    option(Panel.VALUES, "--nan", "RULE", "spread (default), or ignore: NaN stays put."),
]


class PartFlags(NamedTuple):
    """The options that select, as Typer fills them in."""

    crop: Annotated[
        str | None, option(Panel.PART, "--crop", "A:B...", "Voxels along X Y Z, as in 10:90 : 0:5.")
    ] = None
    crop_to: Annotated[
        str | None,
        option(Panel.PART, "--crop-to", "MASK", "The box around this image's non-zero voxels."),
    ] = None
    margin: Annotated[
        str | None, option(Panel.PART, "--margin", "D...", "Grow that box by a length such as 5mm.")
    ] = None
    time: Annotated[
        str | None,
        option(Panel.PART, "--time", "A:B:STEP", "One frame or several, counted from 0."),
    ] = None
    channel: Annotated[
        str | None, option(Panel.PART, "--channel", "N,N", "Channels by name, or counted from 0.")
    ] = None

    def checked(self) -> Selection:
        return Selection(*self)


class ValueFlags(NamedTuple):
    """The options for values, as Typer fills them in."""

    labels: Annotated[
        bool, option(Panel.MOST_USED, "--labels", None, "It is a mask or an atlas: never blend.")
    ] = False
    clip: Annotated[
        str | None,
        option(Panel.VALUES, "--clip", "LOW HIGH", "Bound results; input means its own range."),
    ] = None
    rescale: Annotated[
        str | None,
        option(
            Panel.VALUES,
            "--rescale",
            "LOW HIGH",
            "Map these values, or percentiles such as 1% 99%, onto --dtype or 0 to 1.",
        ),
    ] = None

    def checked(self, nan: str | None = None) -> ValueOptions:
        return ValueOptions(nan, self.clip, self.rescale, self.labels)
