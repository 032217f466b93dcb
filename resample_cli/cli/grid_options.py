"""The options for the output's grid that more than one command takes."""

from typing import Annotated

from resample_cli.cli.options import Panel, option

Scale = Annotated[
    str | None, option(Panel.MOST_USED, "--scale", "S...", "A factor such as 2 or 1/3, or X Y Z.")
]
Size = Annotated[
    str | None, option(Panel.MOST_USED, "--size", "N...", "The number of voxels along X Y Z.")
]
Orient = Annotated[
    str | None,
    option(Panel.GRID, "--orient", "AXES", "Flip and swap axes: RAS, X,Z,Y or X,-Y,Z."),
]
CropOrPad = Annotated[
    str | None,
    option(Panel.GRID, "--crop-or-pad", "N...", "Last of all, N voxels about the middle."),
]
Fill = Annotated[
    str | None,
    option(
        Panel.GRID, "--fill", "V", "Outside the input: a value, or edge. Default: its nodata or 0."
    ),
]
Up = Annotated[str, option(Panel.MOST_USED, "--up", "U...", "A whole factor, or X Y, or X Y Z.")]
Down = Annotated[str, option(Panel.MOST_USED, "--down", "D...", "Keep every D-th sample.")]
