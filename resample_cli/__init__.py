"""Resampling of NumPy and GPU arrays, with exact adjoints."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from resample_cli.library.functions import (
        affine,
        resize,
        resize_backward,
        sample,
        set_threads,
        upfirdn2d,
        upfirdn2d_backward,
        upsample_nearest3d,
        upsample_nearest3d_backward,
    )

__all__ = [
    "affine",
    "resize",
    "resize_backward",
    "sample",
    "set_threads",
    "upfirdn2d",
    "upfirdn2d_backward",
    "upsample_nearest3d",
    "upsample_nearest3d_backward",
]

if not TYPE_CHECKING:
    # Loaded on first use, so that the command can set up the process before NumPy starts.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from resample_cli.library import functions

        globals()[name] = getattr(functions, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)


del TYPE_CHECKING
