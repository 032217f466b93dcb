"""From the paths on a command line to tasks: which input goes to which output."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.formats.base import HeldImage, ReadOptions, ignore
from resample_cli.formats.disk import check_not_special, place_of, real_path
from resample_cli.formats.joined import files_meant_by, joined_format
from resample_cli.formats.table import (
    JOINED,
    extension_of,
    file_format,
    folder_rank,
    format_named,
    is_url,
    one_path_for_each_image,
    open_image,
    split_extension,
)
from resample_cli.jobs.clashes import Clashes
from resample_cli.jobs.folders import Candidate, Listing, Search, holds_images, left_out_warning
from resample_cli.jobs.naming import Naming, with_own_name
from resample_cli.jobs.partners import partners_for, patterns_of
from resample_cli.jobs.sidecars.copies import Sidecar, find_sidecars
from resample_cli.requests.base import Request
from resample_cli.requests.partner_files import absolute_location

_Place = Callable[[str | Path], Path]
_Sift = Callable[[list["Task"]], list["Task"]]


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
    # These are the input's files, if its format joins them. With --stack, they must be slices.
    members: tuple[str, ...] = ()
    stacks_members: bool = False
    warnings: tuple[str, ...] = ()  # They were given while the input was looked for.

    @property
    def reads(self) -> list[str]:
        return [*(self.slices or [self.input]), *(path for _, path in self.partners)]

    @property
    def writes(self) -> list[Path]:
        return [self.output, *(each.copy for each in self.sidecars or ())] if self.output else []

    def absolute(self) -> Task:
        """The same task for a process in any working folder."""
        sidecars = self.sidecars and tuple(
            Sidecar(source.absolute(), copy.absolute(), is_kept)
            for source, copy, is_kept in self.sidecars
        )
        return replace(
            self,
            input=absolute_location(self.input),
            output=self.output and self.output.absolute(),
            slices=tuple(map(absolute_location, self.slices)),
            members=tuple(map(absolute_location, self.members)),
            partners=tuple((option, absolute_location(path)) for option, path in self.partners),
            sidecars=sidecars,
        )


def find_inputs(
    locations: Sequence[str],
    search: Search,
    output_folder: Path | None = None,
    sift: _Sift = list,
    is_one_image: bool = False,
) -> list[Task]:
    """Open folders, where only the images that `sift` keeps count, and join what belongs together.

    `is_one_image` says that the files which are named are all expected to join.
    """
    tasks: list[Task] = []
    loose: list[str] = []
    for location in locations:
        if holds_images(location):
            tasks += _found_in(location, search, output_folder, sift)
        else:
            tasks.append(task := _named(location))
            loose += task.members
    if len(loose) > 1:
        groups = [loose] if is_one_image else joined_format().images_of(loose)
        tasks = list(_joined(tasks, groups))
    whole = set(one_path_for_each_image([task.input for task in tasks]))
    return [task for task in tasks if task.input in whole]


def _named(location: str) -> Task:
    try:
        check_not_special(location)
    except ResampleError as error:
        return Task(location, error=str(error))
    joins = not is_url(location) and file_format(Path(location)) is JOINED
    return Task(location, members=(location,) if joins else ())


def _joined(tasks: list[Task], groups: list[list[str]]) -> Iterator[Task]:
    """Each group of files becomes one task, in the place and under the name of its first."""
    group_of = {path: number for number, group in enumerate(groups) for path in group}
    seen = set()
    for task in tasks:
        if (number := group_of.get(task.input)) is None:
            yield task
        elif number not in seen:
            seen.add(number)
            yield replace(task, members=tuple(groups[number]))


def _found_in(location: str, search: Search, output_folder: Path | None, sift: _Sift) -> list[Task]:
    root = Path(location)
    listings = list(search.listings(root, output_folder))

    def name_of(path: str | Path) -> str:
        return location if Path(path) == root else str(path)

    def task_for(image: Candidate) -> Task:
        subfolder = Path(image.path).relative_to(root).parent
        return Task(name_of(image.path), subfolder=str(subfolder), members=image.members)

    tasks = {image.path: task_for(image) for each in listings for image in each.images}
    kept = {task.input for task in sift(list(tasks.values()))}
    found, left_out = [], []
    for folder, images, error in listings:
        if error:
            found.append(Task(name_of(folder), error=f"cannot list it: {error.strerror}."))
        meant, others = search.meant_among([i for i in images if tasks[i.path].input in kept])
        found += (tasks[image.path] for image in meant)
        left_out += others
    if not found:
        return _last_resort(location, search, listings) if kept or not tasks else []
    found.sort(key=lambda task: task.input)
    if left_out:
        found[0] = replace(found[0], warnings=(left_out_warning(location, left_out),))
    return found


def _last_resort(location: str, search: Search, listings: list[Listing]) -> list[Task]:
    """A folder that means nothing else may hold only a scout, or one series further down."""
    if search.include:
        members = [path for image in listings[0].images for path in image.members]
    else:
        members = files_meant_by(Path(location))
    return [Task(location, members=tuple(members), error=None if members else search.why_empty())]


def stacked(location: str, found: Sequence[Task]) -> Task:
    """One volume of all these inputs."""
    warnings = tuple(warning for task in found for warning in task.warnings)
    if all(task.members for task in found):
        members = tuple(path for task in found for path in task.members)
        return Task(location, members=members, stacks_members=True, warnings=warnings)
    return Task(location, slices=tuple(task.input for task in found), warnings=warnings)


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
