"""The commands under one name, and the one place where errors become exit codes."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from resample_cli.cli.terminal import say
from resample_cli.cli.variadic import VariadicCommand
from resample_cli.core.errors import ResampleError, UsageError

# Each is a module here with a function `command` and its `EXAMPLES`.
COMMANDS = ("resize", "convert", "up3d", "upfirdn", "pyramid", "info", "filter", "devices")

_EXAMPLES = ("resample resize ct.nii.gz --spacing 1mm", "resample up3d scan.nii --scale 2 2 2")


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
        app.command(name, cls=VariadicCommand, epilog=_epilog(module.EXAMPLES))(module.command)
    try:
        app(arguments, prog_name="resample")
    except SystemExit as ending:
        return int(ending.code or 0)
    except ResampleError as error:
        # If stderr is a closed pipe, the error's own exit code still stands.
        with suppress(typer.Exit):
            say("error", str(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _epilog(examples: Sequence[str]) -> str:
    return "\n\n".join(["Examples:", *examples])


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
    """Resample NIfTI, TIFF and OME-Zarr images from file to file, changing nothing but the grid.

    Values for each axis are in X Y Z order.
    """
