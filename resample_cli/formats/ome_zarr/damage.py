"""One message for a store that makes no sense, or is out of reach."""

from collections.abc import Iterator
from contextlib import contextmanager

from resample_cli.core.errors import ResampleError
from resample_cli.formats.library_errors import reason_of


@contextmanager
def faults_explained(what: str) -> Iterator[None]:
    """Stores, codecs and malformed JSON raise errors of every kind."""
    try:
        yield
    except (ResampleError, MemoryError):
        raise
    except Exception as error:
        raise ResampleError(
            f"{what} cannot be read ({reason_of(error)}); "
            "check that the store is whole and within reach."
        ) from None
