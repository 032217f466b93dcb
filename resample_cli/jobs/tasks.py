"""From the paths on a command line to tasks: which input goes to which output."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from resample_cli.core.errors import UsageError
from resample_cli.formats.disk import identity, real_path
from resample_cli.formats.table import format_named, names_a_store, split_extension, store_format
from resample_cli.jobs.drafts import store_draft
from resample_cli.jobs.naming import Naming

# Resolving a path asks the disk about each of its folders, so a batch remembers the answers.
_Resolve = Callable[[str | Path], str]


@dataclass(frozen=True)
class Task:
    """One input, and the output that it is to become."""

    input: str
    output: Path | None = None
    slices: tuple[str, ...] = ()  # with --stack
    error: str | None = None  # why it cannot be run


def images_in(location: str) -> list[str] | None:
    """The images in a folder, or None if this is no folder of images."""
    folder = Path(location)
    if not os.path.isdir(location) or store_format(folder):  # noqa: PTH112
        return None
    images = []
    with os.scandir(folder) as entries:
        for entry in entries:
            spec = format_named(entry.name)
            if spec and entry.is_dir() == spec.is_store and not entry.name.startswith("."):
                images.append(str(folder / entry.name))
    return sorted(images)


def find_inputs(
    locations: Sequence[str], sift: Callable[[list[str]], list[str]] = list
) -> list[Task]:
    """Open folders, and take those of their images that `sift` keeps."""
    tasks = []
    for location in locations:
        try:
            images = images_in(location)
        except OSError as error:
            tasks.append(Task(location, error=f"cannot list it: {error.strerror}."))
            continue
        if images is None:
            tasks.append(Task(location))
        elif not images:
            tasks.append(Task(location, error="the folder holds no images that can be read."))
        else:
            tasks += map(Task, sift(images))
    return list(_one_for_each_pair(tasks))


def find_tasks(
    locations: Sequence[str], naming: Naming, kept: Sequence[str], is_stack: bool
) -> list[Task]:
    """`kept` are further files that the run reads, and that no output may replace."""
    if not locations:
        return []
    tasks = (_stack_task if is_stack else _batch_tasks)(locations, naming, kept)
    if naming.is_one_file and len(tasks) > 1 and not is_stack:
        raise UsageError(
            f"-o {naming.pattern} is one output for {len(tasks)} inputs; give a folder/ or a "
            "pattern, or --stack if they are slices."
        )
    return tasks


def _batch_tasks(locations: Sequence[str], naming: Naming, kept: Sequence[str]) -> list[Task]:
    real, output_for = cache(real_path), cache(naming.output_for)
    named = (
        task if task.error else Task(task.input, output_for(task.input))
        for task in find_inputs(
            locations, lambda images: _without_own_outputs(images, output_for, real)
        )
    )
    once = {(real(task.input), task.output and real(task.output)): task for task in named}
    return _checked(list(once.values()), kept, real)


def _stack_task(locations: Sequence[str], naming: Naming, kept: Sequence[str]) -> list[Task]:
    """One volume of all inputs, named after the first: a folder, or a slice."""
    found = find_inputs(locations)
    if failed := [task for task in found if task.error]:
        return failed
    name = locations[0]
    if found[0].input != name:
        folder = Path(name)
        name = f"{folder.resolve() if folder.name in ('', '..') else folder}"
        name += split_extension(found[0].input)[1]
    output = naming.output_for(name)
    slices = [task.input for task in found]
    if output.exists() and len(slices) > 1:
        slices = [
            path for path in slices if path in locations or real_path(path) != real_path(output)
        ]
    return _checked([Task(locations[0], output, tuple(slices))], kept, cache(real_path))


def _without_own_outputs(
    images: list[str], output_for: Callable[[str], Path], real: _Resolve
) -> list[str]:
    """Leave out what this very command wrote among them before."""
    writers = defaultdict(set)
    for image in images:
        writers[real(output_for(image))].add(image)
    return [image for image in images if not writers[real(image)] - {image}]


def _one_for_each_pair(tasks: list[Task]) -> Iterator[Task]:
    """Where both a header and the file of its voxels are listed, only the header is an input."""
    halves = [_half_of_pair(task.input) for task in tasks]
    headers = {stem for stem, half in halves if half == 0}
    for task, (stem, half) in zip(tasks, halves, strict=True):
        if not (half == 1 and stem in headers):
            yield task


def _half_of_pair(location: str) -> tuple[str, int | None]:
    """Its stem, with 0 for a header, 1 for voxels, or None for a whole image."""
    stem, extension = split_extension(location)
    spec = format_named(location)
    starts = enumerate(spec.halves if spec and spec.halves else ())
    return stem, next((half for half, start in starts if extension.lower().startswith(start)), None)


def _checked(tasks: list[Task], kept: Sequence[str], real: _Resolve) -> list[Task]:
    """Fail each task whose output is or holds an input, under any name, or is another's."""
    read = [*kept, *(path for task in tasks for path in task.slices or [task.input])]
    inputs = {identity(path, real): path for path in read}
    writers = defaultdict(list)
    for task in tasks:
        if task.output:
            writers[real(task.output)].append(task.input)
    cleared = _inputs_by_store(tasks, read)
    checked = []
    for task in tasks:
        error = task.error
        if task.output and (same := inputs.get(identity(task.output, real))):
            error = f"its output {task.output} is the input {same}; choose another with -o."
        elif task.output and (lost := cleared.get(task.output)):
            error = (
                f"its output {task.output} would replace the input {lost}; choose another with -o."
            )
        elif task.output and len(rivals := writers[real(task.output)]) > 1:
            other = rivals[rivals[0] == task.input]
            error = (
                f"it and {other} would both be written to {task.output}; "
                "use a pattern such as -o 'out/{dir}/{stem}{ext}'."
            )
        checked.append(replace(task, error=error) if error else task)
    return checked


def _inputs_by_store(tasks: list[Task], read: Sequence[str]) -> dict[Path, str]:
    """An input that lies in a store output or in its draft, both of which are emptied."""
    stores = [task.output for task in tasks if task.output and names_a_store(task.output)]
    if not stores:
        return {}
    places = {Path(real_path(path)): path for path in read}
    places |= {folder: path for place, path in places.items() for folder in place.parents}
    holders = {identity(place): path for place, path in places.items()}
    return {
        store: holders[key]
        for store in stores
        for key in (identity(store), identity(store_draft(store)))
        if key in holders
    }
