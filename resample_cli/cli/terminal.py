"""Lines for people on stderr, and lines for programs on stdout."""

import json
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

import typer

from resample_cli.core.errors import ResampleError, UsageError

# Shells report this code for the many tools that SIGPIPE ends.
_CLOSED_PIPE = 141
_COLOURS = {"error": "red", "warning": "yellow"}


def say(kind: str, message: str) -> None:
    label = f"{kind}:"
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        label = typer.style(label, fg=_COLOURS[kind], bold=True)
    _print(f"{label} {printable(message)}", sys.stderr)


def fail(error: ResampleError) -> int:
    """Tell why the run ends, and give its exit code."""
    # If stderr is a closed pipe, the error's own exit code still stands.
    with suppress(typer.Exit):
        say("error", str(error))
    return 2 if isinstance(error, UsageError) else 1


def note(message: str) -> None:
    _print(printable(message), sys.stderr)


def emit(line: str) -> None:
    _print(line, sys.stdout)


def _print(line: str, stream: TextIO) -> None:
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        raise typer.Exit(_CLOSED_PIPE) from None
    except UnicodeEncodeError as error:
        raise ResampleError(
            f"stdout's encoding, {error.encoding}, cannot spell {line}; set PYTHONIOENCODING=utf-8."
        ) from None
    except OSError as error:
        if stream is not sys.stderr:
            raise ResampleError(f"cannot write to stdout: {error.strerror}.") from None


def emit_json(record: dict[str, Any]) -> None:
    emit(json.dumps(record, allow_nan=False))


def printable(text: str) -> str:
    """Names and headers may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def bytes_text(nbytes: float) -> str:
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, 5)
    return f"{nbytes / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{nbytes:.0f} B"
