"""What a folder means as an input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from resample_cli.core.errors import UsageError
from resample_cli.core.records import record
from resample_cli.formats.disk import identity, is_folder, real_path, special_kind
from resample_cli.formats.joined import joined_format, members_among, visible_entries
from resample_cli.formats.table import (
    JOINED,
    FormatSpec,
    folder_rank,
    format_named,
    second_halves,
    store_format,
)


class Candidate(NamedTuple):
    """An image that a folder may mean. One that joins many files has the folder's own path."""

    path: str
    format_name: str
    rank: int
    members: tuple[str, ...] = ()


class Listing(NamedTuple):
    """The images that lie directly in one folder."""

    folder: Path
    images: list[Candidate]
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

    def meant_among(self, images: Sequence[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
        """The rule for which of one folder's images are inputs, and which are left out."""
        best = min((image.rank for image in images), default=0)
        if self.include or best == JOINED.folder_rank:
            # Only now is it worth looking into such files, which takes their format's library.
            images = list(filter(_is_worth_reading, images))
            best = min((image.rank for image in images), default=0)
        if self.include:
            return list(images), []
        return [i for i in images if i.rank == best], [i for i in images if i.rank != best]

    def listings(self, root: Path, avoided: Path | None = None) -> Iterator[Listing]:
        """Of `root` and, if recursive, of the folders below it other than `avoided`."""
        avoided_identity = avoided and identity(avoided)
        waiting = [(root, _with_parents(root))]
        while waiting:
            folder, above = waiting.pop()
            try:
                if store_format(folder):
                    continue
                entries = visible_entries(folder)
            except OSError as error:
                yield Listing(folder, [], error)
                continue
            yield Listing(folder, self._images_in(folder, entries, is_root=folder == root))
            for inner in filter(is_folder, entries) if self.recursive else ():
                # A link to a folder that holds one on the way here would lead round in a circle.
                if Path(real_path(inner)) not in above and identity(inner) != avoided_identity:
                    waiting.append((inner, above | _with_parents(inner)))

    def why_empty(self) -> str:
        kind = "match --include" if self.include else "can be read"
        hint = "" if self.recursive else "; --recursive also looks in the folders within it"
        return f"the folder holds no images that {kind}{hint}."

    def _images_in(self, folder: Path, entries: list[Path], is_root: bool) -> list[Candidate]:
        included = [path for path in entries if self._includes(path.name)]
        members = members_among(included)
        if not members and self.include and not is_root and self._includes(folder.name):
            members = members_among(entries)  # Such an image goes by the name of its folder.
        taken = {*members, *second_halves([str(path) for path in included])}
        images = [
            Candidate(str(path), spec.name, folder_rank(path.name))
            for path in included
            if str(path) not in taken and (spec := _format_of_image(path))
        ]
        if members:
            images.append(Candidate(str(folder), JOINED.name, JOINED.folder_rank, tuple(members)))
        return images

    def _includes(self, name: str) -> bool:
        return not self.include or any(fnmatchcase(name, glob) for glob in self.include)


def holds_images(location: str) -> bool:
    """Whether this is a folder to search, and not one image."""
    try:
        return is_folder(location) and not store_format(Path(location))
    except PermissionError:
        return True  # Listing it fails too, and tells the user why.


def left_out_warning(location: str, images: Sequence[Candidate]) -> str:
    counts = Counter[str]()
    for image in images:
        counts[image.format_name] += len(image.members) or 1
    kinds = ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))
    total = counts.total()
    return (
        f"{total:,} other {'image' if total == 1 else 'images'} in {location} "
        f"{'was' if total == 1 else 'were'} left out ({kinds}); --include picks any by name."
    )


def _is_worth_reading(image: Candidate) -> bool:
    return not image.members or joined_format().has_main_image(image.members)


def _format_of_image(path: Path) -> FormatSpec | None:
    """A link that leads nowhere counts, so that a file that was never fetched is reported."""
    spec = format_named(path.name)
    is_image = spec is not None and is_folder(path) == spec.is_store and not special_kind(path)
    return spec if is_image else None


def _with_parents(folder: Path) -> set[Path]:
    real = Path(real_path(folder))
    return {real, *real.parents}
