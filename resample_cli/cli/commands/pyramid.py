from typing import Annotated

from resample_cli.cli import parsing
from resample_cli.cli.common import Common, option, with_common_options
from resample_cli.cli.execute import execute
from resample_cli.core.errors import UsageError
from resample_cli.core.resize import METHODS
from resample_cli.pipeline.publishing import STORE_EXTENSION
from resample_cli.pipeline.pyramid import Pyramid
from resample_cli.pipeline.tasks import Naming

EXAMPLES = (
    "resample pyramid brain.tif -o brain.ome.zarr",
    "resample pyramid cells.ome.zarr --levels 5 --method label --cluster tcp://head:8786",
)

_LEVELS = "Levels"


@with_common_options
def command(
    common: Common,
    levels: Annotated[
        int | None,
        option(
            _LEVELS,
            "--levels",
            "N",
            "How many, with the full size. Default: until one fits a chunk.",
            min=1,
            max=64,
        ),
    ] = None,
    method: Annotated[
        str | None,
        option(
            _LEVELS,
            "--method",
            "M",
            "As for resize. Default: area, or label for a file that says it holds labels.",
        ),
    ] = None,
) -> None:
    """Write an OME-Zarr store with the image at full size and at each smaller level."""
    naming = Naming.parse(common.output, "pyramid", STORE_EXTENSION)
    if not naming.pattern.lower().endswith(STORE_EXTENSION):
        raise UsageError(f"a pyramid is an OME-Zarr store, so -o must end in {STORE_EXTENSION}.")
    if method is not None:
        parsing.choice(method, "--method", METHODS)
    execute(common, Pyramid(levels, method), naming)
