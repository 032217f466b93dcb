"""The options that say what to read, and those that all the commands that write images share."""

from typing import Annotated, NamedTuple

import typer

from resample_cli.cli.options import Panel, option
from resample_cli.cli.paths import listed_paths
from resample_cli.core.errors import UsageError
from resample_cli.formats.base import ReadOptions
from resample_cli.jobs.folders import Search
from resample_cli.requests.settings import DEFAULT_MEMORY, Settings, read_options

Json = Annotated[bool, option(Panel.MOST_USED, "--json", None, "Print one JSON object a line.")]


class SourceFlags(NamedTuple):
    """Which inputs there are and how to read them, as Typer fills that in."""

    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT...", help="Images, or folders of them or of DICOM."),
    ] = None
    stack: Annotated[
        bool, option(Panel.READING, "--stack", None, "The inputs are slices of one volume.")
    ] = False
    input_spacing: Annotated[
        str | None,
        option(
            Panel.READING, "--input-spacing", "D...", "The real voxel size, as in 0.2um 0.2um 1um."
        ),
    ] = None
    axes: Annotated[
        str | None,
        option(Panel.READING, "--axes", "TZCYX", "The real axes, slowest first, as in ZC2YX."),
    ] = None
    series: Annotated[
        int | None,
        option(Panel.READING, "--series", "N", "Which image of a file or DICOM folder, from 0."),
    ] = None
    input_level: Annotated[
        int | None,
        option(Panel.READING, "--input-level", "N", "Which level of a pyramid; 0 is full size."),
    ] = None
    recursive: Annotated[
        bool, option(Panel.BATCHES, "--recursive", None, "Enter folders within folders.")
    ] = False
    include: Annotated[
        list[str] | None,
        option(
            Panel.BATCHES, "--include", "GLOB", "From folders, only such names. May be repeated."
        ),
    ] = None
    files_from: Annotated[
        str | None,
        option(Panel.BATCHES, "--files-from", "LIST", "Read paths, one a line; - is stdin."),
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


class Common(NamedTuple):
    """The shared options, as Typer fills them in."""

    source: SourceFlags
    output: Annotated[
        str | None,
        option(
            Panel.MOST_USED,
            "--output -o",
            "PATH",
            "A file, a folder/, or a pattern of {dir}, {stem} and {ext}. "
            "The extension picks the format. Default: beside the input.",
        ),
    ] = None
    force: Annotated[
        bool, option(Panel.MOST_USED, "--force", None, "Replace existing outputs.")
    ] = False
    skip_existing: Annotated[
        bool, option(Panel.BATCHES, "--skip-existing", None, "Leave existing outputs as they are.")
    ] = False
    sidecars: Annotated[
        bool,
        option(Panel.BATCHES, "--sidecars", None, "Copy .json and .bval, and turn .bvec to suit."),
    ] = False
    dtype: Annotated[
        str | None, option(Panel.STORING, "--dtype", "TYPE", "Store real values as, say, float32.")
    ] = None
    compress: Annotated[
        str | None,
        option(
            Panel.STORING, "--compress", "CODEC", "none, deflate, zstd or lzw, as formats allow."
        ),
    ] = None
    chunks: Annotated[
        str | None,
        option(Panel.STORING, "--chunks", "N...", "The chunks of an OME-Zarr, along X Y Z."),
    ] = None
    ngff: Annotated[
        str | None, option(Panel.STORING, "--ngff", "VERSION", "Write OME-Zarr 0.4 instead of 0.5.")
    ] = None
    device: Annotated[
        str, option(Panel.RUNNING, "--device", "NAME", "auto, cpu, cuda or cuda:N.")
    ] = "auto"
    threads: Annotated[
        int | None, option(Panel.RUNNING, "--threads", "N", "Default: all cores.")
    ] = None
    memory: Annotated[str, option(Panel.RUNNING, "--memory", "SIZE", "The budget for buffers.")] = (
        DEFAULT_MEMORY
    )
    cluster: Annotated[
        str | None,
        option(
            Panel.RUNNING,
            "--cluster",
            "ADDRESS",
            "A Dask scheduler, or local to start workers here.",
        ),
    ] = None
    preview: Annotated[
        str | None, option(Panel.REPORTING, "--preview", "FILE.png", "Draw before and after.")
    ] = None
    dry_run: Annotated[
        bool, option(Panel.REPORTING, "--dry-run", None, "Plan, but write nothing.")
    ] = False
    as_json: Json = False
    quiet: Annotated[
        bool, option(Panel.REPORTING, "--quiet -q", None, "Only errors on stderr.")
    ] = False

    def settings(self) -> Settings:
        return Settings.checked(
            self.source.read_options(),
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
