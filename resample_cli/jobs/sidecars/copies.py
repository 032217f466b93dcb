"""Which sidecars an input has, where their copies go, and what these hold."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from resample_cli.core.errors import ResampleError, explain
from resample_cli.formats.base import Warn
from resample_cli.formats.disk import check_not_special, identity
from resample_cli.formats.table import split_extension
from resample_cli.jobs.sidecars.bids import stale_keys
from resample_cli.jobs.sidecars.change import Change
from resample_cli.jobs.sidecars.gradients import new_bval, new_bvec

_SUFFIXES = (".json", ".bval", ".bvec")
_NO_ONE_TURN = "a field turns each voxel differently, so no .bvec suits the output."


class Sidecar(NamedTuple):
    """A file beside an input, and its copy beside the output."""

    source: Path
    copy: Path
    is_kept: bool = False  # The copy exists, and --skip-existing leaves it as it is.

    def is_its_own_copy(self) -> bool:
        """As when an image is written beside itself in another format."""
        return identity(self.source) == identity(self.copy)


def sidecars_beside(image: str) -> list[Path]:
    """A link that leads nowhere counts, so that a file that was never fetched is reported."""
    return [path for suffix in _SUFFIXES if os.path.lexists(path := _beside(image, suffix))]


def find_sidecars(image: str, output: Path, keeps_existing: bool) -> tuple[Sidecar, ...]:
    copies = {source: _beside(output, source.suffix) for source in sidecars_beside(image)}
    return tuple(
        Sidecar(source, copy, keeps_existing and os.path.lexists(copy))
        for source, copy in copies.items()
    )


def due_copies(sidecars: Iterable[Sidecar], change: Change, warn: Warn) -> dict[Path, bytes]:
    """What is to be written, by path."""
    due = {}
    for sidecar in sidecars:
        if sidecar.source.suffix == ".bvec" and change.turns is None:
            warn(f"{sidecar.source} is left out: {_NO_ONE_TURN}")
            continue
        try:
            original = _read(sidecar.source)
            content = _following(sidecar, original, change, warn)
        except (OSError, ResampleError) as error:
            raise ResampleError(
                f"{sidecar.source}: {explain(error, str(sidecar.source))}"
            ) from None
        if sidecar.is_its_own_copy():
            if content != original:
                raise ResampleError(
                    f"its output {sidecar.copy} would replace the input {sidecar.source}; "
                    "choose another with -o."
                )
        elif not sidecar.is_kept:
            due[sidecar.copy] = content
        elif content != _read(sidecar.copy):
            warn(f"{sidecar.copy} is kept, but was not made for this output; --force replaces it.")
    return due


def warn_of_gradients_left_behind(image: str, change: Change, warn: Warn) -> None:
    if os.path.lexists(vectors := _beside(image, ".bvec")) and not change.keeps_directions:
        cure = _NO_ONE_TURN if change.turns is None else "--sidecars writes one for the output."
        warn(f"the axes turn, and {vectors} is stated in the old ones; {cure}")


def _beside(image: str | Path, suffix: str) -> Path:
    return Path(split_extension(str(Path(image)))[0] + suffix)


def _read(path: Path) -> bytes:
    check_not_special(path)
    return path.read_bytes()


def _following(sidecar: Sidecar, content: bytes, change: Change, warn: Warn) -> bytes:
    """The content as it must be for the output."""
    if sidecar.source.suffix == ".bvec" and (turns := change.gradient_turns) is not None:
        return new_bvec(content, turns, change.frames)
    if sidecar.source.suffix == ".bval":
        return new_bval(content, change.frames)
    if stale := stale_keys(content, change):
        warn(
            f"{sidecar.copy} is an unchanged copy, so mend or remove what no longer applies: "
            f"{', '.join(stale)}."
        )
    return content
