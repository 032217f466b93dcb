"""Pair each input with its output, its partners and its sidecars."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from resample_cli.core.errors import UsageError
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.disk import place_of, real_path
from resample_cli.formats.table import (
    extension_of,
    folder_rank,
    format_named,
    open_image,
    split_extension,
)
from resample_cli.jobs.clashes import Clashes
from resample_cli.jobs.folders import Search
from resample_cli.jobs.inputs import find_inputs, stacked
from resample_cli.jobs.naming import Naming, with_own_name
from resample_cli.jobs.partners import partners_for, patterns_of
from resample_cli.jobs.sidecars.copies import find_sidecars
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request

_Place = Callable[[str | Path], Path]


def find_tasks(
    locations: Sequence[str],
    search: Search,
    naming: Naming,
    request: Request,
    *,
    is_stack: bool = False,
    copies_sidecars: bool = False,
    skips_existing: bool = False,
    preview: str | None = None,
) -> list[Task]:
    """The request's shared partners are open by now, and the others are patterns."""
    if not locations:
        return []
    place, patterns = partial(place_of, real=cache(real_path)), patterns_of(request)
    if is_stack:
        named = _stack_task(locations, search, naming, place)
    else:
        named = _batch_tasks(locations, search, naming, Naming(preview) if preview else None, place)
    if naming.is_one_file and len(named) > 1 and not is_stack:
        raise UsageError(
            f"-o {naming.pattern} is one output for {len(named)} inputs; give a folder/ or a "
            "pattern, or --stack if they are slices."
        )
    tasks = []
    for name, task in named:
        if patterns:
            task = replace(task, partners=partners_for(name, patterns))
        if copies_sidecars and task.output:
            task = replace(task, sidecars=find_sidecars(name, task.output, skips_existing))
        tasks.append(task)
    tasks = list(_each_copy_once(tasks, place))
    clashes = Clashes(tasks, request.files)
    return [replace(task, error=error) if (error := clashes.of(task)) else task for task in tasks]


def _batch_tasks(
    locations: Sequence[str], search: Search, naming: Naming, previews: Naming | None, place: _Place
) -> list[tuple[str, Task]]:
    """Each task comes after the name that patterns are filled in from."""

    def without_own_outputs(found: list[Task]) -> list[Task]:
        writers = defaultdict(set)
        for task in found:
            writers[place(output_for(task.input, task.subfolder))].add(place(task.input))
            if previews:
                writers[place(previews.output_for(task.input))].add(place(task.input))
        return [task for task in found if writers[own := place(task.input)] <= {own}]

    output_for = cache(naming.output_for)
    found = find_inputs(locations, search, naming.folder, without_own_outputs, naming.is_one_file)
    tasks = (
        task if task.error else replace(task, output=output_for(task.input, task.subfolder))
        for task in found
    )
    once = {(place(task.input), task.output and place(task.output)): task for task in tasks}
    return [(task.input, task) for task in once.values()]


def _stack_task(
    locations: Sequence[str], search: Search, naming: Naming, place: _Place
) -> list[tuple[str, Task]]:
    """One volume of all inputs, named after the first: a folder, or a slice."""

    def name_by(first: Task) -> str:
        if first.members:
            return locations[0]
        (stem, extension), spec = split_extension(first.input), format_named(first.input)
        stem = stem if first.input == locations[0] else str(with_own_name(locations[0]))
        return f"{stem}{(spec and spec.stacked_as) or extension}"

    def without_earlier_volume(found: list[Task]) -> list[Task]:
        """It must not outrank its slices. Among slices of its own rank, it is told by its shape."""
        one_of_each = {extension_of(task.input): task for task in found}.values()
        outputs = {place(naming.output_for(name_by(task))) for task in one_of_each}
        ranks = Counter(folder_rank(task.input) for task in found)
        loners = [task for task in found if len(ranks) > 1 and ranks[folder_rank(task.input)] == 1]
        return [task for task in found if not (task in loners and place(task.input) in outputs)]

    found = find_inputs(locations, search, naming.folder, without_earlier_volume, is_one_image=True)
    if failed := [(task.input, task) for task in found if task.error]:
        return failed
    name = name_by(found[0])
    output, named = naming.output_for(name), set(locations)
    others = [task for task in found if task.input in named or place(task.input) != place(output)]
    if others and others != found and _differ_in_shape(str(output), others[0].input):
        found = others  # The one that is left out is the volume of an earlier run.
    return [(name, replace(stacked(locations[0], found), output=output))]


def _differ_in_shape(*paths: str) -> bool:
    """False if one cannot be read, since a file is replaced only if it is surely no slice."""
    shapes = set()
    for path in paths:
        try:
            with closing(open_image(path, ReadOptions(), ignore)) as reader:
                shapes.add(reader.image.size_xyz)
        except Exception:
            return False
    return len(shapes) > 1


def _each_copy_once(tasks: list[Task], place: _Place) -> Iterator[Task]:
    """Images that differ only in their extension share sidecars, which the first one copies."""
    copiers: dict[tuple[Path, Path], Task] = {}
    for task in tasks:
        own = tuple(
            each
            for each in task.sidecars or ()
            if copiers.setdefault((place(each.source), place(each.copy)), task) is task
        )
        yield replace(task, sidecars=own) if task.sidecars else task
