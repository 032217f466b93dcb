"""The commands under one name, and the one place where errors become exit codes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from resample_cli.cli.terminal import fail
from resample_cli.cli.variadic import VariadicCommand
from resample_cli.core.errors import ResampleError

# Each is a module here with a function `command` and its `EXAMPLES`.
COMMANDS = ("resize", "convert", "warp", "up3d", "upfirdn", "pyramid", "info", "filter", "devices")

_EXAMPLES = (
    "resample resize ct.nii.gz --spacing 1mm",
    "resample up3d scan.nii --scale 2 2 2",
    "resample upfirdn img.tif --filter lanczos.npy --up 2",
)


def invoke(arguments: Sequence[str]) -> int:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(epilog=_epilog(_EXAMPLES))(_root)
    # Only the command that runs is loaded.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"{__package__}.commands.{name}")
        command = _naming_system_errors()(module.command)
        app.command(name, cls=VariadicCommand, epilog=_epilog(module.EXAMPLES))(command)
    try:
        app(arguments, prog_name="resample")
    except SystemExit as ending:
        return int(ending.code or 0)
    except ResampleError as error:
        return fail(error)
    except OSError as error:
        # Outside our commands, Typer only prints help and installs completion.
        return fail(
            ResampleError(f"cannot write {error.filename or 'to stdout'}: {error.strerror}.")
        )
    return 0


@contextmanager
def _naming_system_errors() -> Iterator[None]:
    """For those that concern the whole run, and no one input."""
    try:
        yield
    except OSError as error:
        try:
            Path.cwd()
        except FileNotFoundError:
            raise ResampleError("the working folder was deleted; cd to one that exists.") from None
        subject = f"cannot use {error.filename}" if error.filename else "the system refused"
        raise ResampleError(f"{subject}: {error.strerror or error}.") from None


def _epilog(examples: Sequence[str]) -> str:
    return "\n".join(["Examples:", *examples])


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"resample {version('resample-cli')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Resample MRI, CT and microscopy from file to file.

    Values for each axis are in X Y Z order. Each command has its own --help.
    """
