"""One call of a command: from its arguments to a request, and from the job to its result."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.images.arguments import HeldKind, crop_text, is_path, located, text, whole
from resample_cli.images.progress import ProgressRelay
from resample_cli.images.reports import Report, ResampleWarning, in_python
from resample_cli.images.volume import HeldVolume
from resample_cli.jobs.folders import Search
from resample_cli.jobs.in_memory import run_in_memory
from resample_cli.jobs.info import describe, inputs_to_describe
from resample_cli.jobs.naming import Naming
from resample_cli.jobs.pairing import find_tasks
from resample_cli.jobs.partners import with_shared_partners
from resample_cli.jobs.result import Result
from resample_cli.jobs.runner import Runner
from resample_cli.jobs.tasks import Task
from resample_cli.library.arrays import import_cupy
from resample_cli.library.threads import thread_count
from resample_cli.preview import files as previews
from resample_cli.requests.base import Request
from resample_cli.requests.selection import Selection
from resample_cli.requests.settings import DEFAULT_MEMORY, Settings, read_options
from resample_cli.requests.values import ValueOptions

_PACKAGE = str(Path(__file__).parent)
_FOR_FILES = ("compress", "chunks", "ngff", "sidecars", "cluster", "dry_run", "preview")


class CommandCall:
    """The arguments of one call, by name. Those that a command lacks count as None."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._get = arguments.get
        self._held: dict[str, HeldKind] = {}  # These are the partners in memory, by their flag.
        self._warnings: list[str] = []

    def partner(self, name: str) -> str | None:
        """The path of `like` or `crop_to`. An image in memory is put in its place later."""
        location = None if self._get(name) is None else located(self._get(name), name)
        if location is None or isinstance(location, str):
            return location
        self._held[f"--{name.replace('_', '-')}"] = location
        return str(location)

    def selection(self) -> Selection:
        get = self._get
        times, channels = text(get("time")), text(get("channel"), ",")
        mask = self.partner("crop_to")
        return Selection(crop_text(get("crop")), mask, text(get("margin")), times, channels)

    def values(self) -> ValueOptions:
        get = self._get
        return ValueOptions(
            get("nan"), text(get("clip")), text(get("rescale")), bool(get("labels"))
        )

    def run(self, request: Request, as_volume: bool = False) -> Any:
        """Reports on the files that were written, or else images in memory."""
        request = with_shared_partners(request.with_partners(self._held))
        locations, held = self._source()
        settings = self._settings(held)
        if self._get("output") is not None:
            return self._write(locations, held, request, settings)
        if misplaced := [name for name in _FOR_FILES if self._get(name)]:
            raise UsageError(f"`{misplaced[0]}` applies only to a file, so give `output` too.")
        task, *others = self._inputs(locations, held, request)
        if others:
            raise UsageError(
                f"`source` means {len(others) + 1} images; give one, or `output` for them all, "
                "or --stack if they are slices."
            )
        kind = HeldVolume(None) if held is None or as_volume else held
        with self._watching([task]) as (result,):
            levels = run_in_memory(result, kind, request, settings)
        made = [kind.result(image, array) for image, array in levels]
        return made if request.makes_levels else made[0]

    def describe(self, request: Request) -> Report | list[Report]:
        request = with_shared_partners(request.with_partners(self._held))
        locations, held = self._source()
        reading = self._settings(held).reading
        with self._watching(self._inputs(locations, held, request)) as results:
            records = [describe(result, request, reading) for result in results]
        return _reports(records, locations)

    def _write(
        self, locations: list[str], held: HeldKind | None, request: Request, settings: Settings
    ) -> Report | list[Report]:
        get = self._get
        naming = Naming.parse(_path(get("output"), "output"), request)
        pattern = None if get("preview") is None else _path(get("preview"), "preview")
        if held is None:
            tasks = find_tasks(
                locations,
                self._search(),
                naming,
                request,
                is_stack=bool(get("stack")),
                copies_sidecars=bool(get("sidecars")),
                skips_existing=settings.skip_existing,
                preview=pattern,
            )
        elif not naming.is_one_file or get("sidecars") or settings.cluster:
            raise UsageError(
                "an image in memory has no name and is on no shared disk, so `output` must name "
                "one file, with neither --sidecars nor --cluster."
            )
        else:
            tasks = [Task(str(held), Path(naming.pattern), held=held)]
        pictures = previews.picture_paths(pattern, tasks, request, settings)
        with self._watching(tasks) as results, Runner(request, settings) as runner:
            for result in runner.start(results):
                if result.task in pictures and not result.error:
                    previews.draw(result, pictures[result.task], request, settings, runner.drafts)
        return _reports([result.record(request.makes_levels) for result in results], locations)

    def _source(self) -> tuple[list[str], HeldKind | None]:
        source = self._get("source")
        if isinstance(source, list | tuple) and source and all(map(is_path, source)):
            return list(map(os.fsdecode, source)), None
        location = located(source, "source")
        return ([location], None) if isinstance(location, str) else ([str(location)], location)

    def _inputs(self, locations: list[str], held: HeldKind | None, request: Request) -> list[Task]:
        if held is not None:
            return [Task(str(held), held=held)]
        return inputs_to_describe(locations, self._search(), request, bool(self._get("stack")))

    def _search(self) -> Search:
        globs = self._get("include") or ()
        return Search(
            bool(self._get("recursive")), (globs,) if isinstance(globs, str) else (*globs,)
        )

    def _settings(self, held: HeldKind | None) -> Settings:
        get = self._get
        series, level, threads = (
            whole(get(name), name) for name in ("series", "input_level", "threads")
        )
        settings = Settings.checked(
            read_options(series, text(get("axes"), ""), text(get("input_spacing")), level),
            threads=thread_count() if threads is None else threads,
            memory=str(get("memory", DEFAULT_MEMORY)),
            device=str(get("device", "auto")),
            cluster=get("cluster"),
            dtype=_dtype_name(get("dtype")),
            compress=get("compress"),
            chunks=text(get("chunks")),
            ngff=text(get("ngff")),
            force=bool(get("force")),
            skip_existing=bool(get("skip_existing")),
            dry_run=bool(get("dry_run")),
        )
        if held is None or held.gpu is None:
            return settings
        device = f"cuda:{held.gpu}"
        if settings.device not in ("auto", "cuda", device):
            raise UsageError(f"`source` lies on {device}, so leave out --device, or move it first.")
        # The job has streams of its own, which would not wait for the caller's.
        with import_cupy().cuda.Device(held.gpu):
            import_cupy().cuda.get_current_stream().synchronize()
        return replace(settings, device=device)

    @contextmanager
    def _watching(self, tasks: Sequence[Task]) -> Iterator[list[Result]]:
        """Tell the caller of the results' progress, then of their warnings, then of a fault."""
        results = list(map(Result, tasks))
        progress = ProgressRelay(results, self._get("progress"))
        try:
            yield results
        finally:
            progress.raise_any_error()
        for result in results:
            self._warnings += (f"{result.task.input}: {each}" for each in result.warnings)
        if failed := [result for result in results if result.error]:
            more = f" {len(failed) - 1} more of the inputs failed too." * (len(failed) > 1)
            raise ResampleError(f"{failed[0].task.input}: {failed[0].error}{more}")
        progress.finish()

    def __enter__(self) -> CommandCall:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Above this frame lie the command's function and then its caller.
        for message in self._warnings:
            warnings.warn(in_python(message), ResampleWarning, stacklevel=3)
        if isinstance(error, ResampleError):
            raise ResampleError(in_python(str(error))) from None


def _reports(records: Sequence[dict[str, Any]], locations: Sequence[str]) -> Report | list[Report]:
    """A folder or a list that means several inputs gets a list."""
    reports = [Report(each, warnings=list(map(in_python, each["warnings"]))) for each in records]
    return reports[0] if [each.input for each in reports] == locations[:1] else reports


def _path(value: Any, name: str) -> str:
    if not is_path(value):
        raise UsageError(f"`{name}` must be a path, not a {type(value).__name__}.")
    return os.fsdecode(value)


def _dtype_name(dtype: Any) -> str | None:
    try:
        return None if dtype is None else np.dtype(dtype).name
    except TypeError:
        return str(dtype).removeprefix("torch.")
