"""The commands as functions, on files and on images in memory. docs/images.md tells more."""

from resample_cli.core.errors import ResampleError
from resample_cli.images.commands import convert, info, pyramid, read, resize, up3d, upfirdn, warp
from resample_cli.images.reports import Report, ResampleWarning
from resample_cli.images.volume import Volume

__all__ = [
    "Report",
    "ResampleError",
    "ResampleWarning",
    "Volume",
    "convert",
    "info",
    "pyramid",
    "read",
    "resize",
    "up3d",
    "upfirdn",
    "warp",
]
