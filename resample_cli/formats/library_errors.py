"""One message for whatever another library raises on a file whose bytes make no sense."""

import errno
import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from resample_cli.core.errors import ResampleError

_LONGEST_REASON = 120


def damaged(reason: str) -> ResampleError:
    return ResampleError(f"the file is damaged or cut short ({reason}); copy or export it again.")


def reason_of(error: Exception) -> str:
    return (
        f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__
    )


@contextmanager
def damage_reported(library: str) -> Iterator[None]:
    """While the library's logger has a handler, Python does not print what it logs."""
    logger, silence = logging.getLogger(library), logging.NullHandler()
    logger.addHandler(silence)
    try:
        yield
    except (ResampleError, MemoryError):
        raise
    except Exception as error:
        # Bad bytes give an OSError with no number, or a seek to an invalid place.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise damaged(textwrap.shorten(reason_of(error), _LONGEST_REASON)) from error
    finally:
        logger.removeHandler(silence)
