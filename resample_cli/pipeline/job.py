"""One task, opened and planned: a file, or a store of one or more levels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.values import Encoding
from resample_cli.formats import WRITTEN_AS, format_of, is_url, split_extension
from resample_cli.formats.base import (
    MOST_INFLATION,
    Output,
    Reader,
    ReadOptions,
    Warn,
    WriteOptions,
    Writer,
)
from resample_cli.formats.image import Image
from resample_cli.pipeline.publishing import free_disk_bytes, is_store_name, writing
from resample_cli.pipeline.recipe import Recipe, Request
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.stream import Stream, Write
from resample_cli.pipeline.tasks import Task, identity

if TYPE_CHECKING:
    from resample_cli.formats.ome_zarr.output import ZarrOutput

MAX_OUTPUT_BYTES = 1 << 50


def open_input(task: Task, options: ReadOptions, warn: Warn) -> Reader:
    if task.slices:
        from resample_cli.formats.stack import open_stack

        return open_stack(task.slices, options, warn)
    if not is_url(task.input):
        os.stat(task.input)  # noqa: PTH116  # a missing file is not one of an unknown format
    return format_of(task.input).open_reader(task.input, options, warn)


@contextmanager
def open_job(task: Task, request: Request, settings: Settings, warn: Warn) -> Iterator[Job]:
    with closing(open_input(task, settings.reading, warn)) as reader:
        assert task.output is not None
        kind = StoreJob if is_store_name(task.output) else Job
        yield kind(reader, task.output, request, settings, warn)


class Job:
    output: Output
    recipes: list[Recipe]  # one for each level
    images: list[Image]

    def __init__(
        self, reader: Reader, path: Path, request: Request, settings: Settings, warn: Warn
    ) -> None:
        self.reader = reader
        self.path = path
        self.warn = warn
        source, dtype = reader.image, settings.dtype
        if dtype is not None and (dtype.kind == "c") != (source.dtype.kind == "c"):
            raise ResampleError(f"--dtype {dtype} cannot hold its {source.dtype}; leave it out.")
        extension = split_extension(path.name)[1].lower()
        if not extension or extension in WRITTEN_AS:
            raise ResampleError(f"its output {path} names no format to write; name one with -o.")
        self._check_inputs_survive()
        self.recipes = [request.recipe(source, warn)]
        self._plan(request, WriteOptions(extension, dtype, settings.compress, request.keeps_values))
        self._warn_of_another_fill()
        if self.total_bytes > MAX_OUTPUT_BYTES:
            raise ResampleError(
                f"an output of {self.total_bytes:,} bytes is past the limit of 1 PiB; "
                "ask for a smaller one."
            )

    def _plan(self, request: Request, options: WriteOptions) -> None:
        plan_output = format_of(self.path.name).plan_output
        self.output = plan_output(self.reader.image, self.recipes[0].regrid, options, self.warn)
        self.images = [self.output.image]

    @property
    def total_bytes(self) -> int:
        return sum(image.nbytes for image in self.images)

    @property
    def moved_bytes(self) -> int:
        return self.reader.image.nbytes + self.total_bytes

    def disk_shortage(self) -> str | None:
        known = self.output.file_bytes
        needed, free = known or self.total_bytes // MOST_INFLATION, free_disk_bytes(self.path)
        if needed <= free:
            return None
        return (
            f"{self.path} needs {'' if known else 'at least '}{needed:,} bytes, but its disk has "
            f"{free:,} free; make room, or choose another place with -o."
        )

    def count_tiles(self, runtime: Runtime) -> int:
        return self._first_stream(runtime).plan(self.warn).count

    def run(self, draft: Path, runtime: Runtime) -> None:
        stream = self._first_stream(runtime)
        with writing(self.path):
            writer = self.output.create(draft, runtime.resources)
        with closing(writer):
            self._run_stream(stream, partial(self._write, writer))
            with writing(self.path):
                writer.finish()

    def _first_stream(self, runtime: Runtime) -> Stream:
        return Stream(self.reader, self.recipes[0], self.images[0], self.output.block, runtime)

    def _run_stream(self, stream: Stream, write: Write) -> None:
        stream.run(stream.plan(self.warn), write, self.path.parent)
        stream.reader.verify()
        stream.watch.report(self.warn)

    def _write(self, writer: Writer, box: Box, data: NDArray[Any]) -> None:
        with writing(self.path):
            writer.write(box, data)

    def _warn_of_another_fill(self) -> None:
        image, fill = self.images[0], self.recipes[0].fill
        if not self.recipes[0].uses_fill or image.dtype.kind not in "biu":
            return
        stored = Encoding(image.dtype, image.slope, image.intercept).stored(fill)
        real = float(stored) * image.slope + image.intercept
        if not abs(real - fill) <= abs(image.slope):  # rounding is expected; saturating is not
            self.warn(
                f"its {image.dtype} cannot hold --fill {fill:g}, so voxels past the input read "
                f"{real:g}; --dtype float32 holds it."
            )

    def _check_inputs_survive(self) -> None:
        """Opening may show more that is read: the other half of a pair, or a store's inside."""
        if not os.path.lexists(self.path):
            return
        output = identity(self.path)
        for file in self.reader.files:
            if output in map(identity, (file, *file.resolve().parents)):
                raise ResampleError(
                    f"its output {self.path} would replace the input {file}; "
                    "choose another with -o."
                )


class StoreJob(Job):
    """An OME-Zarr output. Its steps stand apart, so that a cluster can share them out."""

    output: ZarrOutput

    def _plan(self, request: Request, options: WriteOptions) -> None:
        from resample_cli.formats import ome_zarr
        from resample_cli.pipeline.pyramid import Pyramid, regrids_from_source

        source = self.reader.image
        if isinstance(request, Pyramid):
            chunk = dict(zip(source.axes, ome_zarr.chunk_shape(source), strict=True))
            self.recipes += request.smaller_levels(source, [chunk[axis] for axis in "XYZ"])
        regrids = regrids_from_source(self.recipes)
        self.output = ome_zarr.plan_levels(source, regrids, options, self.warn)
        self.images = [level.image for level in self.output.levels]

    def count_tiles(self, runtime: Runtime) -> int:
        total = 0
        for level in range(len(self.recipes)):
            with self.level(level, self.path, runtime) as (stream, _):
                total += stream.plan(self.warn).count
        return total

    def run(self, draft: Path, runtime: Runtime) -> None:
        with writing(self.path):
            self.output.create_arrays(draft)
        for level in range(len(self.recipes)):
            with self.level(level, draft, runtime) as (stream, write):
                self._run_stream(stream, write)
        with writing(self.path):
            self.output.write_metadata(draft)

    @contextmanager
    def level(self, level: int, draft: Path, runtime: Runtime) -> Iterator[tuple[Stream, Write]]:
        """A smaller level is made from the one before, as stored, so the input is read once."""
        with ExitStack() as stack:
            reader = self.reader
            if level > 0:
                reader = stack.enter_context(closing(self.output.level_reader(draft, level - 1)))
            writer = self.output.level_writer(draft, level, runtime.resources)
            stack.callback(writer.close)
            plan = self.output.levels[level]
            stream = Stream(reader, self.recipes[level], plan.image, plan.block, runtime)
            yield stream, partial(self._write, writer)
