"""The options that the resampling commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from resample_cli.cli.paths import listed_paths
from resample_cli.core.errors import UsageError
from resample_cli.formats.base import ReadOptions
from resample_cli.jobs.folders import Search
from resample_cli.requests.settings import DEFAULT_MEMORY, Settings, read_options

GRID = "Grid"
_INPUT, _OUTPUT, _SPEED, _REPORT = "Input", "Output", "Where it runs", "Reporting"


def option(panel: str, names: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=text, rich_help_panel=panel, **more)


Inputs = Annotated[
    list[str] | None,
    typer.Argument(metavar="INPUT...", help="Images, or folders of them.", show_default=False),
]
FilesFrom = Annotated[
    str | None, option(_INPUT, "--files-from", "LIST", "Read paths, one a line; - is stdin.")
]
Stack = Annotated[bool, option(_INPUT, "--stack", None, "The inputs are slices of one volume.")]
Series = Annotated[
    int | None, option(_INPUT, "--series", "N", "Which image of a file, counted from 0.")
]
InputLevel = Annotated[
    int | None, option(_INPUT, "--input-level", "N", "Which level of a pyramid; 0 is full size.")
]
Axes = Annotated[
    str | None,
    option(
        _INPUT, "--axes", "TZCYX", "What the axes really are, slowest first; ZC2YX splits pages."
    ),
]
InputSpacing = Annotated[
    str | None,
    option(_INPUT, "--input-spacing", "D...", "The real voxel size, such as 0.2um 0.2um 1um."),
]
Recursive = Annotated[
    bool, option(_INPUT, "--recursive", None, "Enter folders within folders; -o DIR/ mirrors them.")
]
Include = Annotated[
    list[str] | None,
    option(_INPUT, "--include", "GLOB", "From folders, take only such names. May be repeated."),
]
Json = Annotated[bool, option(_REPORT, "--json", None, "Print one JSON object a line.")]
Scale = Annotated[
    str | None, option(GRID, "--scale", "S...", "A factor such as 2 or 1/3, or one for each axis.")
]
Size = Annotated[str | None, option(GRID, "--size", "N...", "The number of voxels along X Y Z.")]


class Common(NamedTuple):
    """The shared options, as Typer fills them in."""

    inputs: Inputs = None
    files_from: FilesFrom = None
    stack: Stack = False
    series: Series = None
    input_level: InputLevel = None
    axes: Axes = None
    input_spacing: InputSpacing = None
    recursive: Recursive = False
    include: Include = None
    output: Annotated[
        str | None,
        option(
            _OUTPUT,
            "--output -o",
            "PATH",
            "A file, a folder/, or a pattern of {dir}, {stem} and {ext}. "
            "The extension picks the format. Default: beside the input.",
        ),
    ] = None
    force: Annotated[bool, option(_OUTPUT, "--force", None, "Replace existing outputs.")] = False
    skip_existing: Annotated[
        bool, option(_OUTPUT, "--skip-existing", None, "Leave existing outputs as they are.")
    ] = False
    sidecars: Annotated[
        bool, option(_OUTPUT, "--sidecars", None, "Copy .json and .bval, and turn .bvec to suit.")
    ] = False
    dtype: Annotated[
        str | None, option(_OUTPUT, "--dtype", "TYPE", "Store real values as, say, float32.")
    ] = None
    compress: Annotated[
        str | None,
        option(
            _OUTPUT,
            "--compress",
            "CODEC",
            "none, deflate, zstd or lzw, where the format has a choice.",
        ),
    ] = None
    chunks: Annotated[
        str | None, option(_OUTPUT, "--chunks", "N...", "The chunks of an OME-Zarr, along X Y Z.")
    ] = None
    ngff: Annotated[
        str | None, option(_OUTPUT, "--ngff", "VERSION", "Write OME-Zarr 0.4 instead of 0.5.")
    ] = None
    device: Annotated[str, option(_SPEED, "--device", "NAME", "auto, cpu, cuda or cuda:N.")] = (
        "auto"
    )
    threads: Annotated[int | None, option(_SPEED, "--threads", "N", "Default: all cores.")] = None
    memory: Annotated[str, option(_SPEED, "--memory", "SIZE", "The budget for buffers.")] = (
        DEFAULT_MEMORY
    )
    cluster: Annotated[
        str | None,
        option(_SPEED, "--cluster", "ADDRESS", "A Dask scheduler, or local to start workers here."),
    ] = None
    dry_run: Annotated[bool, option(_REPORT, "--dry-run", None, "Plan, but write nothing.")] = False
    as_json: Json = False
    quiet: Annotated[bool, option(_REPORT, "--quiet -q", None, "Only errors on stderr.")] = False
    preview: Annotated[
        str | None, option(_REPORT, "--preview", "FILE.png", "Draw before and after.")
    ] = None

    def locations(self) -> list[str]:
        if self.files_from is not None:
            return [*(self.inputs or ()), *listed_paths(self.files_from)]
        if not self.inputs:
            raise UsageError("give an INPUT, or --files-from; put -- before a name like a number.")
        return self.inputs

    def search(self) -> Search:
        return Search(self.recursive, tuple(self.include or ()))

    def read_options(self) -> ReadOptions:
        return read_options(self.series, self.axes, self.input_spacing, self.input_level)

    def settings(self) -> Settings:
        return Settings.checked(
            self.read_options(),
            threads=self.threads,
            memory=self.memory,
            device=self.device,
            cluster=self.cluster,
            dtype=self.dtype,
            compress=self.compress,
            chunks=self.chunks,
            ngff=self.ngff,
            force=self.force,
            skip_existing=self.skip_existing,
            dry_run=self.dry_run,
        )


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a group of options, after the others."""
    declared = inspect.signature(command).parameters
    groups = {
        name: p.annotation for name, p in declared.items() if hasattr(p.annotation, "_fields")
    }

    def wrapper(**values: Any) -> None:
        filled = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        command(**filled, **values)

    own = [parameter for name, parameter in declared.items() if name not in groups]
    shared = [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    wrapper.__doc__ = command.__doc__
    return wrapper
