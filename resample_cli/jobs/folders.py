"""What a folder means as an input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from resample_cli.core.errors import UsageError
from resample_cli.core.records import record
from resample_cli.formats.disk import identity, is_folder, real_path, special_kind
from resample_cli.formats.table import format_named, store_format


class Listing(NamedTuple):
    """The images that lie directly in one folder."""

    folder: Path
    images: list[str]
    error: OSError | None = None


@record
class Search:
    """How folders are searched for images."""

    recursive: bool = False
    include: tuple[str, ...] = ()  # If there are any globs, an image's name must match one.

    def __post_init__(self) -> None:
        for glob in self.include:
            if "/" in glob:
                raise UsageError(
                    f"--include picks by a file's name alone, so '{glob}' cannot hold a /."
                )

    def images_among(self, paths: Iterable[Path]) -> list[str]:
        """The rule for which of one folder's visible entries are inputs."""
        return [str(path) for path in paths if self._includes(path.name) and _is_image(path)]

    def listings(self, root: Path, avoided: Path | None = None) -> Iterator[Listing]:
        """Of `root` and, if recursive, of the folders below it other than `avoided`."""
        avoided_identity = avoided and identity(avoided)
        waiting = [(root, _with_parents(root))]
        while waiting:
            folder, above = waiting.pop()
            try:
                if store_format(folder):
                    continue
                entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
            except OSError as error:
                yield Listing(folder, [], error)
                continue
            yield Listing(folder, self.images_among(entries))
            for inner in filter(is_folder, entries) if self.recursive else ():
                # A link to a folder that holds one on the way here would lead round in a circle.
                if Path(real_path(inner)) not in above and identity(inner) != avoided_identity:
                    waiting.append((inner, above | _with_parents(inner)))

    def why_empty(self) -> str:
        kind = "match --include" if self.include else "can be read"
        hint = "" if self.recursive else "; --recursive also looks in the folders within it"
        return f"the folder holds no images that {kind}{hint}."

    def _includes(self, name: str) -> bool:
        return not self.include or any(fnmatchcase(name, glob) for glob in self.include)


def holds_images(location: str) -> bool:
    """Whether this is a folder to search, and not one image."""
    try:
        return is_folder(location) and not store_format(Path(location))
    except PermissionError:
        return True  # Listing it fails too, and tells the user why.


def _is_image(path: Path) -> bool:
    """A link that leads nowhere counts, so that a file that was never fetched is reported."""
    spec = format_named(path.name)
    return spec is not None and is_folder(path) == spec.is_store and not special_kind(path)


def _with_parents(folder: Path) -> set[Path]:
    real = Path(real_path(folder))
    return {real, *real.parents}
