"""The request of `up3d`."""

from resample_cli.core.up3d import as_sampled
from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.image import Image
from resample_cli.planning.mappings import grid_of
from resample_cli.planning.plan import Plan, ValuePolicy
from resample_cli.planning.samplings import Repeating
from resample_cli.requests import parsing
from resample_cli.requests.base import Request
from resample_cli.requests.selection import Selection
from resample_cli.requests.sizing import Scale, Size


class Up3d(Request):
    """Repeat voxels, bit for bit, by the rule of PyTorch's `nearest`."""

    name = "up3d"

    def __init__(
        self, scale: str | None = None, size: str | None = None, selection: Selection | None = None
    ) -> None:
        super().__init__(selection)
        parsing.only_one({"--scale": scale, "--size": size})
        self.sizing = (
            Scale(parsing.scales(scale or "")) if size is None else Size(parsing.sizes(size))
        )

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        grids = tuple(self.sizing.grids(image, warn))
        grid = grid_of([as_sampled(each) for each in grids])
        values = ValuePolicy(are_labels=image.is_labels)
        return [Plan(grid, ("nearest",), (Repeating(grids),), values=values)]
