"""The choice of one among a file's images."""

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn


def pick_series(
    count: int, asked: int | None, warn: Warn, default: int = 0, remark: str = ""
) -> int:
    if asked is None:
        if count > 1:
            warn(
                f"it holds {count} images and only number {default} is read; "
                f"pick one with --series 0 to {count - 1}{remark}."
            )
        return default
    if not 0 <= asked < count:
        held = "one image, number 0" if count == 1 else f"images 0 to {count - 1}"
        raise ResampleError(f"--series {asked} is not there: it holds {held}.")
    return asked
