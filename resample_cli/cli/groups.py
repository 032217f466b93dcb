"""The options that select a part and those that treat values, which several commands take."""

from typing import Annotated, NamedTuple

from resample_cli.cli.common import GRID, option
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions

METHOD = "Method"
_PART, _VALUES = "Part of the input", "Values"

Orient = Annotated[
    str | None,
    option(
        GRID, "--orient", "AXES", "Flip and permute, as in RAS, or by axis, as in X,Z,Y or X,-Y,Z."
    ),
]
CropOrPad = Annotated[
    str | None, option(GRID, "--crop-or-pad", "N...", "Last of all, N voxels about the middle.")
]
Fill = Annotated[
    str | None,
    option(GRID, "--fill", "V", "The value outside the input, or edge. Default: its nodata, or 0."),
]
Nan = Annotated[
    str | None,
    option(_VALUES, "--nan", "RULE", "spread (the default), or ignore to keep NaN in place."),
]


class PartFlags(NamedTuple):
    """The options that select, as Typer fills them in."""

    crop: Annotated[
        str | None, option(_PART, "--crop", "A:B...", "Voxels along X Y Z, as Python's slices.")
    ] = None
    crop_to: Annotated[
        str | None,
        option(_PART, "--crop-to", "MASK", "The box around this image's non-zero voxels."),
    ] = None
    margin: Annotated[
        str | None, option(_PART, "--margin", "D...", "Grow that box by a length such as 5mm.")
    ] = None
    time: Annotated[
        str | None, option(_PART, "--time", "A:B:STEP", "One frame or several, counted from 0.")
    ] = None
    channel: Annotated[
        str | None, option(_PART, "--channel", "N,N", "Channels by name, or counted from 0.")
    ] = None

    def checked(self) -> Selection:
        return Selection(*self)


class ValueFlags(NamedTuple):
    """The options for values, as Typer fills them in."""

    labels: Annotated[
        bool,
        option(_VALUES, "--labels", None, "The input holds labels, which must not be blended."),
    ] = False
    clip: Annotated[
        str | None,
        option(
            _VALUES,
            "--clip",
            "LOW HIGH",
            "Hold results within these; or give input for its own range.",
        ),
    ] = None
    rescale: Annotated[
        str | None,
        option(
            _VALUES,
            "--rescale",
            "LOW HIGH",
            "Map these values, or percentiles such as 1% 99%, onto --dtype or 0 to 1.",
        ),
    ] = None

    def checked(self, nan: str | None = None) -> ValueOptions:
        return ValueOptions(nan, self.clip, self.rescale, self.labels)
