"""Outputs that would replace what the run reads, or each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from resample_cli.formats.disk import identity, place_of, real_path
from resample_cli.formats.table import names_a_store
from resample_cli.jobs.drafts import store_draft, store_set_aside_as
from resample_cli.jobs.sidecars.copies import sidecars_beside
from resample_cli.jobs.tasks import Task


class Clashes:
    """All that a batch reads and writes, under whatever names."""

    def __init__(self, tasks: Sequence[Task], also_read: Sequence[str]) -> None:
        # Resolving a path asks the disk about each of its folders, so the answers are remembered.
        self._real = cache(real_path)
        read = [*also_read, *(path for task in tasks for path in task.reads)]
        if any(task.sidecars for task in tasks):
            read += [str(sidecar) for path in read for sidecar in sidecars_beside(path)]
        self._inputs = {identity(path, self._real): path for path in read}
        self._emptied = _inputs_by_store(tasks, read)
        self._writers = defaultdict(list)
        for task in tasks:
            for path in task.writes:
                self._writers[place_of(path, self._real)].append(task.input)

    def of(self, task: Task) -> str | None:
        """Why the task must not run."""
        # Copying a sidecar onto itself is harmless unless it changes, which shows only later.
        harmless = [each.copy for each in task.sidecars or () if each.is_its_own_copy()]
        for path in task.writes:
            if path not in harmless and (same := self._inputs.get(identity(path, self._real))):
                return f"its output {path} is the input {same}; choose another with -o."
            if lost := self._emptied.get(path):
                return f"its output {path} would replace the input {lost}; choose another with -o."
            if len(rivals := self._writers[place_of(path, self._real)]) > 1:
                other = rivals[rivals[0] == task.input]
                return (
                    f"it and {other} would both be written to {path}; "
                    "use a pattern such as -o 'out/{dir}/{stem}{ext}'."
                )
        return None

    def image_at(self, path: Path) -> str | None:
        """The input or the output that another file with this path would replace, in words."""
        if same := self._inputs.get(identity(path, self._real)):
            return f"the input {same}"
        return f"the output {path}" if self._writers.get(place_of(path, self._real)) else None


def _inputs_by_store(tasks: Sequence[Task], read: Sequence[str]) -> dict[Path, str]:
    """An input in a store output, in its draft or in an old copy of it, which are all emptied."""
    stores = [task.output for task in tasks if task.output and names_a_store(task.output)]
    if not stores:
        return {}
    places = {Path(real_path(path)): path for path in read}
    places |= {folder: path for place, path in places.items() for folder in place.parents}
    holders = {identity(store_set_aside_as(place) or place): path for place, path in places.items()}
    return {
        store: holders[key]
        for store in stores
        for key in (identity(store), identity(store_draft(store)))
        if key in holders
    }
