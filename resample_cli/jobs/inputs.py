"""The inputs that the paths on a command line mean."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.disk import check_not_special
from resample_cli.formats.joined import files_meant_by, joined_format
from resample_cli.formats.table import (
    JOINED,
    file_format,
    is_url,
    one_path_for_each_image,
)
from resample_cli.jobs.folders import Candidate, Listing, Search, holds_images, left_out_warning
from resample_cli.jobs.tasks import Task

_Sift = Callable[[list[Task]], list[Task]]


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
