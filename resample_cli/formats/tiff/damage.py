"""The messages for a file whose bytes make no sense, and for a description that makes none."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from resample_cli.core.errors import ResampleError


def damaged(reason: str) -> ResampleError:
    return ResampleError(f"the file is damaged or cut short ({reason}); copy or export it again.")


class Misfit(ResampleError):
    """The pages are whole, but the description cannot be one of them."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"its description is damaged or out of date ({reason}); export it again, or read "
            "its pages without it by giving --axes, such as YX or ZYX."
        )
        self.reason = reason


@contextmanager
def parsing() -> Iterator[None]:
    """Report whatever tifffile, a codec or a conversion raises on bad bytes as damage."""
    # tifffile logs the damage that we find by checking the structure. While its logger has a
    # handler, Python does not print those lines.
    logger, silence = logging.getLogger("tifffile"), logging.NullHandler()
    logger.addHandler(silence)
    try:
        yield
    except (ResampleError, OSError, MemoryError):
        raise
    except Exception as error:
        raise damaged(str(error) or type(error).__name__) from error
    finally:
        logger.removeHandler(silence)
