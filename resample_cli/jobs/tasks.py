"""From the paths on a command line to tasks: which input goes to which output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.formats.base import HeldImage, ReadOptions, ignore
from resample_cli.formats.disk import check_not_special, place_of, real_path
from resample_cli.formats.table import (
    one_path_for_each_image,
    open_image,
    split_extension,
)
from resample_cli.jobs.clashes import Clashes
from resample_cli.jobs.folders import Search, holds_images
from resample_cli.jobs.naming import Naming
from resample_cli.jobs.partners import partners_for, patterns_of
from resample_cli.jobs.sidecars.copies import Sidecar, find_sidecars
from resample_cli.requests.base import Request

_Place = Callable[[str | Path], Path]


@dataclass(frozen=True)
class Task:
    """One input, and the output that it is to become."""

    input: str
    output: Path | None = None
    slices: tuple[str, ...] = ()  # with --stack
    error: str | None = None  # why it cannot be run
    subfolder: str = ""  # It says where the input lies within the folder that the user named.
    partners: tuple[tuple[str, str], ...] = ()  # These are its own: each an option and a path.
    sidecars: tuple[Sidecar, ...] | None = None  # It is None without --sidecars.
    held: HeldImage | None = None  # If the input lies in memory, `input` is only its name.

    @property
    def reads(self) -> list[str]:
        return [*(self.slices or [self.input]), *(path for _, path in self.partners)]

    @property
    def writes(self) -> list[Path]:
        return [self.output, *(each.copy for each in self.sidecars or ())] if self.output else []

    def relocated(self, located: Callable[[str], str], output: Path | None) -> Task:
        """With this output, and every other path as `located` spells it."""
        sidecars = self.sidecars and tuple(
            Sidecar(Path(located(str(source))), Path(located(str(copy))), is_kept)
            for source, copy, is_kept in self.sidecars
        )
        return replace(
            self,
            input=located(self.input),
            output=output,
            slices=tuple(map(located, self.slices)),
            partners=tuple((option, located(path)) for option, path in self.partners),
            sidecars=sidecars,
        )


def find_inputs(
    locations: Sequence[str],
    search: Search,
    output_folder: Path | None = None,
    sift: Callable[[list[Task]], list[Task]] = list,
) -> list[Task]:
    """Open folders, and take those of their images that `sift` keeps."""
    tasks = []
    for location in locations:
        if holds_images(location):
            found = sorted(_found_in(location, search, output_folder), key=lambda task: task.input)
            tasks += sift(found) if found else [Task(location, error=search.why_empty())]
        else:
            tasks.append(_named(location))
    whole = set(one_path_for_each_image([task.input for task in tasks]))
    return [task for task in tasks if task.input in whole]


def _named(location: str) -> Task:
    try:
        check_not_special(location)
    except ResampleError as error:
        return Task(location, error=str(error))
    return Task(location)


def _found_in(location: str, search: Search, output_folder: Path | None) -> Iterator[Task]:
    root = Path(location)
    for folder, images, error in search.listings(root, output_folder):
        if error:
            name = location if folder == root else str(folder)
            yield Task(name, error=f"cannot list it: {error.strerror}.")
        subfolder = str(folder.relative_to(root))
        yield from (Task(image, subfolder=subfolder) for image in images)


def find_tasks(
    locations: Sequence[str],
    search: Search,
    naming: Naming,
    request: Request,
    *,
    is_stack: bool = False,
    copies_sidecars: bool = False,
    skips_existing: bool = False,
) -> list[Task]:
    """The request's shared partners are open by now, and the others are patterns."""
    if not locations:
        return []
    place, patterns = partial(place_of, real=cache(real_path)), patterns_of(request)
    named = (_stack_task if is_stack else _batch_tasks)(locations, search, naming, place)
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
    locations: Sequence[str], search: Search, naming: Naming, place: _Place
) -> list[tuple[str, Task]]:
    """Each task comes after the name that patterns are filled in from."""

    def without_own_outputs(found: list[Task]) -> list[Task]:
        writers = defaultdict(set)
        for task in found:
            if not task.error:
                writers[place(output_for(task.input, task.subfolder))].add(place(task.input))
        return [task for task in found if writers[own := place(task.input)] <= {own}]

    output_for = cache(naming.output_for)
    tasks = (
        task if task.error else replace(task, output=output_for(task.input, task.subfolder))
        for task in find_inputs(locations, search, naming.folder, without_own_outputs)
    )
    once = {(place(task.input), task.output and place(task.output)): task for task in tasks}
    return [(task.input, task) for task in once.values()]


def _stack_task(
    locations: Sequence[str], search: Search, naming: Naming, place: _Place
) -> list[tuple[str, Task]]:
    """One volume of all inputs, named after the first: a folder, or a slice."""
    found = find_inputs(locations, search, naming.folder)
    if failed := [(task.input, task) for task in found if task.error]:
        return failed
    name = locations[0]
    if found[0].input != name:
        folder = Path(name)
        name = f"{folder.resolve() if folder.name in ('', '..') else folder}"
        name += split_extension(found[0].input)[1]
    output, named = naming.output_for(name), set(locations)
    slices = [task.input for task in found]
    others = [path for path in slices if path in named or place(path) != place(output)]
    if others and others != slices and _differ_in_shape(str(output), others[0]):
        slices = others  # The one that is left out is the volume of an earlier run.
    return [(name, Task(locations[0], output, tuple(slices)))]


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
