"""The messages for a file whose bytes make no sense, and for a description that makes none."""

from contextlib import AbstractContextManager

from resample_cli.core.errors import ResampleError
from resample_cli.formats.library_errors import damage_reported


class Misfit(ResampleError):
    """The pages are whole, but the description cannot be one of them."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"its description is damaged or out of date ({reason}); export it again, or read "
            "its pages without it by giving --axes, such as YX or ZYX."
        )
        self.reason = reason


def parsing() -> AbstractContextManager[None]:
    """Report whatever tifffile, a codec or a conversion raises on bad bytes as damage."""
    return damage_reported("tifffile")
