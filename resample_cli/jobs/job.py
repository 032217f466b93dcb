"""One task, opened and planned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from resample_cli.codecs.encoder import LEAST_GPU_BYTES, Encoder
from resample_cli.codecs.streams import MOST_INFLATION
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError, writing
from resample_cli.core.values import SampleType
from resample_cli.formats.base import (
    Format,
    HeldImage,
    Reader,
    ReadOptions,
    Warn,
    WriteOptions,
    ignore,
)
from resample_cli.formats.disk import free_disk_bytes, identity
from resample_cli.formats.joined import open_joined
from resample_cli.formats.table import FormatSpec, extension_of, open_image, output_format
from resample_cli.jobs.attaching import suited_to_host
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.measuring import Measurer
from resample_cli.streaming.stream import Stream, Write
from resample_cli.streaming.workspace import Workspace

MAX_OUTPUT_BYTES = 1 << 50


def open_input(task: Task, options: ReadOptions, warn: Warn) -> Reader:
    if task.members:
        return open_joined(task.members, options, warn, task.stacks_members)
    if task.slices:
        from resample_cli.formats.stack import open_stack

        return open_stack(task.slices, options, warn)
    return open_image(task.held or task.input, options, warn)


class Destination(NamedTuple):
    """What plans an output, and where that goes."""

    format: Format | HeldImage
    spec: FormatSpec | None  # A result in memory has none.
    path: Path

    @classmethod
    def of(cls, path: Path | None) -> Destination:
        if path is None or (spec := output_format(path)) is None:
            raise ResampleError(f"its output {path} names no format to write; name one with -o.")
        return cls(spec.load(), spec, path)


@contextmanager
def open_job(
    task: Task, request: Request, settings: Settings, warn: Warn, into: Destination | None = None
) -> Iterator[Job]:
    request, settings = suited_to_host(task, request, settings, warn)
    spec = output_format(task.output) if task.output else None
    reading = replace(settings.reading, upright=not (spec and spec.keeps_orientation_tag))
    with closing(open_input(task, reading, warn)) as reader:
        into = into or Destination.of(task.output)
        own = request.with_partners({**request.partners, **dict(task.partners)})
        # The partners that all inputs share were checked before anything ran.
        partner_files = map(Path, set(own.files) - set(request.files))
        # No one has checked them against the output of an image in memory.
        shared_files = map(Path, request.files if task.held else ())
        _check_inputs_survive(into.path, [*reader.files, *partner_files, *shared_files])
        reopen = partial(open_input, task, reading, ignore)
        yield Job(reader, reopen, into, own, settings, warn)


def _check_inputs_survive(path: Path, files: list[Path]) -> None:
    """Opening may show more that is read: the other half of a pair, or a store's inside."""
    if not os.path.lexists(path):
        return
    output = identity(path)
    for file in files:
        if output in map(identity, (file, *file.resolve().parents)):
            raise ResampleError(
                f"its output {path} would replace the input {file}; choose another with -o."
            )


class Job:
    """An open input, with a plan for each level of its output.

    A level's stream and its writer can be had apart, so that a cluster can share out the blocks.
    """

    def __init__(
        self,
        reader: Reader,
        reopen: Callable[[], Reader],
        into: Destination,
        request: Request,
        settings: Settings,
        warn: Warn,
    ) -> None:
        self.reopen = reopen
        self.reader = reader
        self.path = path = into.path
        self.warn = warn
        self.request = request
        whole = replace(reader.image, is_labels=True) if request.values.labels else reader.image
        part = request.part_of(whole, warn)
        self.source = source = part.of(whole)
        request = request.for_input(whole, part, warn)
        dtype = settings.dtype
        if dtype is not None and (dtype.kind == "c") != (source.dtype.kind == "c"):
            raise ResampleError(f"--dtype {dtype} cannot hold its {source.dtype}; leave it out.")
        if (spec := into.spec) is not None:
            request.check_output(extension_of(path))
            if (settings.chunks or settings.ngff) and not spec.is_store:
                raise ResampleError(
                    f"--chunks and --ngff do not apply to its {spec.name} output; leave them out."
                )

        options = WriteOptions(
            extension_of(path), dtype, settings.compress, chunks=settings.chunks, ngff=settings.ngff
        )
        first, *smaller = request.values.applied_to(request.plans(source, options, warn), source)
        self.plans = [replace(first, part=part), *smaller]
        options = replace(
            options,
            dtype=first.values.dtype if dtype is None else dtype,
            is_voted="label" in first.methods,
            keeps_values=first.values.keeps_range,
        )
        grids = [plan.grid.in_whole(part.matrix) for plan in self.plans]
        stored = replace(part.uncropped(whole), is_labels=self._keeps_labels(options))
        self.output = into.format.plan_output(stored, grids, options, warn)
        self.images = [level.image for level in self.output.levels]
        self._warn_of_another_fill()
        if self.total_bytes > MAX_OUTPUT_BYTES:
            raise ResampleError(
                f"an output of {self.total_bytes:,} bytes is past the limit of 1 PiB; "
                "ask for a smaller one."
            )

    @property
    def total_bytes(self) -> int:
        return sum(image.nbytes for image in self.images)

    @property
    def moved_bytes(self) -> int:
        return self.source.nbytes + self.total_bytes

    def disk_shortage(self) -> str | None:
        known = self.output.file_bytes
        needed, free = known or self.total_bytes // MOST_INFLATION, free_disk_bytes(self.path)
        if needed <= free:
            return None
        return (
            f"{self.path} needs {'' if known else 'at least '}{needed:,} bytes, but its disk has "
            f"{free:,} free; make room, or choose another place with -o."
        )

    def read_ahead(self, workspace: Workspace) -> None:
        """While the device starts, if it is the start of the input that will be wanted first."""
        is_whole = self.source.shape == self.reader.image.shape
        if is_whole and workspace.is_device_starting():
            self.reader.read_ahead(
                workspace.budget.quarter, workspace.is_device_starting, workspace.resources
            )

    def measure(self, workspace: Workspace, folder: Path) -> None:
        """Complete the plans, where they depend on the input's values."""
        if self.request.values.needs_measuring:
            measurer = Measurer(self.reopen, self.plans[0].part, workspace, folder)
            self.plans = self.request.values.measured(self.plans, self.source, measurer, self.warn)

    def count_tiles(self, workspace: Workspace) -> int:
        total = 0
        for level in range(len(self.plans)):
            with self.stream(level, self.path, workspace) as stream:
                tilings = stream.tilings(workspace.budget, self.warn, self.path.parent)
                total += max(tiling.count for tiling in tilings)
        return total

    def run(self, draft: Path, workspace: Workspace) -> None:
        self.measure(workspace, self.path.parent)
        with writing(self.path):
            self.output.begin(draft)
        for level in range(len(self.plans)):
            with (
                self.stream(level, draft, workspace) as stream,
                self.writer(level, draft, workspace) as (write, stays_on_device),
            ):
                tilings = stream.tilings(workspace.budget, self.warn, self.path.parent)
                array = self.output.in_memory[level] if self.output.in_memory else None
                watch = stream.run(
                    tilings, write, workspace, self.path.parent, stays_on_device, array
                )
                stream.reader.verify()
                watch.report(self.warn)
        with writing(self.path):
            self.output.complete(draft)

    @contextmanager
    def stream(self, level: int, draft: Path, workspace: Workspace) -> Iterator[Stream]:
        """A smaller level is made from the one before, as stored, so the input is read once."""
        with (
            closing(self.output.reader(draft, level - 1))
            if level
            else nullcontext(self.reader) as reader
        ):
            yield Stream(
                reader, self.plans[level], self.output.levels[level], workspace, self.path.parent
            )

    @contextmanager
    def writer(self, level: int, draft: Path, workspace: Workspace) -> Iterator[tuple[Write, bool]]:
        """With whether it takes slabs on the device. It is finished if the context ends well."""
        with writing(self.path):
            writer = self.output.writer(draft, level, workspace.resources)
        on_gpu = workspace.backend.name != "cpu" and self.may_compress_on_gpu(level)
        if on_gpu and isinstance(writer, Encoder):
            from resample_cli.codecs.gpu.encoder import on_the_gpu

            writer = on_the_gpu(writer, workspace.backend, workspace.resources)

        def write(box: Box, data: NDArray[Any]) -> None:
            with writing(self.path):
                writer.write(box, data)

        with closing(writer):
            yield write, getattr(writer, "takes_gpu_arrays", False)
            with writing(self.path):
                writer.finish()

    def may_compress_on_gpu(self, level: int) -> bool:
        """The CPU packs labels at over twice the density, and is quick at them."""
        are_labels = self.plans[level].values.are_labels
        return self.images[level].nbytes >= LEAST_GPU_BYTES and not are_labels

    def _keeps_labels(self, options: WriteOptions) -> bool:
        """Rescaled labels are labels no more, and nor are blends of them that stay unrounded."""
        dtype = self.source.dtype if options.dtype is None else options.dtype
        has_fractions = dtype.kind in "fc" and any(plan.values.blends for plan in self.plans)
        return self.source.is_labels and options.keeps_values and not has_fractions

    def _warn_of_another_fill(self) -> None:
        image, values = self.images[0], self.plans[0].values
        fill = values.fill or 0
        if values.fill is None and image.nodata is not None:
            return
        if not values.uses_fill or image.dtype.kind not in "biu":
            return
        stored = SampleType(image.dtype, image.slope, image.intercept).stored(fill)
        real = float(stored) * image.slope + image.intercept
        # A fill is expected to be rounded, but not to saturate.
        if not abs(real - fill) <= abs(image.slope):
            self.warn(
                f"its {image.dtype} cannot hold --fill {fill:g}, so voxels past the input read "
                f"{real:g}; --dtype float32 holds it."
            )
