"""One message for a store that makes no sense, or is out of reach."""

from collections.abc import Iterator
from contextlib import contextmanager

from resample_cli.core.errors import ResampleError


@contextmanager
def faults_explained(what: str) -> Iterator[None]:
    """Stores, codecs and malformed JSON raise errors of every kind."""
    try:
        yield
    except (ResampleError, MemoryError):
        raise
    except Exception as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ResampleError(
            f"{what} cannot be read ({reason or type(error).__name__}); "
            "check that the store is whole and within reach."
        ) from None
