"""From the paths on a command line to tasks: which input goes to which output."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from resample_cli.core.errors import UsageError
from resample_cli.core.records import record
from resample_cli.formats import OUTPUT_EXTENSIONS, WRITTEN_AS, is_store, is_url, split_extension
from resample_cli.pipeline.publishing import is_store_name, store_draft

_PLACEHOLDER = re.compile(r"\{(\w*)\}")

# Resolving a path asks the disk about each of its folders, so a batch remembers the answers.
_Resolve = Callable[[str | Path], str]


@dataclass(frozen=True)
class Task:
    input: str
    output: Path | None = None
    slices: tuple[str, ...] = ()  # with --stack
    error: str | None = None  # why it cannot be run


@record
class Naming:
    """A pattern over an input's {dir}, {stem} and {ext}."""

    pattern: str

    @classmethod
    def parse(cls, output: str | None, suffix: str, extension: str = "{ext}") -> Naming:
        if output is None:
            return cls(f"{{dir}}/{{stem}}_{suffix}{extension}")
        check_placeholders(output, "-o")
        bare = output.rstrip("/")
        named = split_extension(bare)[1].lower()
        if named == ".ome.zarr" or output.endswith("{ext}"):
            return cls(bare)
        if output.endswith("/") or (output and Path(output).is_dir()):
            return cls(f"{bare}/{{stem}}{extension}")
        if named not in OUTPUT_EXTENSIONS:
            raise UsageError(
                f"-o '{output}' must end in / for a folder, or in one of "
                f"{', '.join(OUTPUT_EXTENSIONS)}."
            )
        return cls(output)

    @property
    def is_one_file(self) -> bool:
        return not _PLACEHOLDER.search(self.pattern)

    def output_for(self, location: str) -> Path:
        path = Path(location)
        stem, extension = split_extension(path.name)
        parts = {
            "dir": "." if is_url(location) else str(path.parent),
            "stem": stem,
            "ext": WRITTEN_AS.get(extension.lower(), extension),
        }
        return Path(_PLACEHOLDER.sub(lambda match: parts[match[1]], self.pattern))


def check_placeholders(pattern: str, option: str) -> None:
    for name in _PLACEHOLDER.findall(pattern):
        if name not in ("dir", "stem", "ext"):
            raise UsageError(f"{option} knows {{dir}}, {{stem}} and {{ext}}, but not {{{name}}}.")


def images_in(location: str) -> list[str] | None:
    """The images in a folder, or None if this is no folder of images."""
    folder = Path(location)
    if not os.path.isdir(location) or split_extension(folder.name)[1].lower().endswith(".zarr"):  # noqa: PTH112
        return None
    if is_store(folder):  # an image inside a store, or a store by another name
        return None
    images = []
    with os.scandir(folder) as entries:
        for entry in entries:
            extension = split_extension(entry.name)[1].lower()
            is_image = extension and entry.is_dir() == extension.endswith(".zarr")
            if is_image and not entry.name.startswith("."):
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
    return list(_less_second_halves(tasks))


def batch_tasks(locations: Sequence[str], naming: Naming, kept: Sequence[str]) -> list[Task]:
    """`kept` are further files that the run reads."""
    real, output_for = cache(_real), cache(naming.output_for)
    named = (
        task if task.error else Task(task.input, output_for(task.input))
        for task in find_inputs(locations, lambda images: _less_outputs(images, output_for, real))
    )
    once = {(real(task.input), task.output and real(task.output)): task for task in named}
    return _checked(list(once.values()), kept, real)


def stack_task(locations: Sequence[str], naming: Naming, kept: Sequence[str]) -> list[Task]:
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
        slices = [path for path in slices if path in locations or _real(path) != _real(output)]
    return _checked([Task(locations[0], output, tuple(slices))], kept, cache(_real))


def _less_outputs(
    images: list[str], output_for: Callable[[str], Path], real: _Resolve
) -> list[str]:
    """Leave out what this very command wrote among them before."""
    writers = defaultdict(set)
    for image in images:
        writers[real(output_for(image))].add(image)
    return [image for image in images if not writers[real(image)] - {image}]


def _less_second_halves(tasks: list[Task]) -> Iterator[Task]:
    """A header and image pair is one input, though both halves are listed."""
    parts = [split_extension(task.input) for task in tasks]
    headers = {stem for stem, extension in parts if extension.lower().startswith(".hdr")}
    for task, (stem, extension) in zip(tasks, parts, strict=True):
        if not (extension.lower().startswith(".img") and stem in headers):
            yield task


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
    stores = [task.output for task in tasks if task.output and is_store_name(task.output)]
    if not stores:
        return {}
    places = {Path(_real(path)): path for path in read}
    places |= {folder: path for place, path in places.items() for folder in place.parents}
    holders = {identity(place): path for place, path in places.items()}
    return {
        store: holders[key]
        for store in stores
        for key in (identity(store), identity(store_draft(store)))
        if key in holders
    }


def _real(path: str | Path) -> str:
    return os.path.realpath(path)


def identity(path: str | Path, real: _Resolve = _real) -> object:
    """The same for every name of one file, hard links too."""
    try:
        status = os.stat(real(path))  # noqa: PTH116
    except OSError:
        return real(path)
    return status.st_dev, status.st_ino
