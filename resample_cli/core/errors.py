"""Errors whose text is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

NO_THREADS = "the system allows no more threads; lower --threads, or raise `ulimit -u`."


class ResampleError(ValueError):
    """One sentence that names the value, the reason and, where there is one, the cure."""


class UsageError(ResampleError):
    """The options are wrong whatever the input, so nothing is run."""


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Blame the system's errors on `what`, as they would otherwise be taken for the input's."""
    try:
        yield
    except OSError as error:
        raise ResampleError(f"cannot write {what}: {error.strerror or error}.") from error


def explain(error: Exception, path: str) -> str:
    """Any error as a sentence about the input at `path`."""
    if isinstance(error, ResampleError):
        return str(error)
    if isinstance(error, FileNotFoundError) and error.filename in (None, path):
        return "there is no such file; check the path."
    if isinstance(error, OSError) and error.strerror:
        other = "it" if error.filename in (None, path) else error.filename
        return f"cannot read {other}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "memory ran out; lower --memory, or ask for a smaller output."
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return NO_THREADS
    return f"unexpected {type(error).__name__}: {error}"
