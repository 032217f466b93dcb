"""Files of one slice each, read as one volume."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Inline, Resources, share_out
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.slice_names import natural_key, report_numbering
from resample_cli.formats.spacing import with_spacing
from resample_cli.formats.splitting import split_run
from resample_cli.formats.table import open_image
from resample_cli.formats.tiff.colour import colour_key
from resample_cli.formats.tiff.metadata import TiffMetadata

_MOST_OPEN = 32
# A slice may stray by this share of a step, since scanners round positions.
_EVEN_STEPS = 0.05


@runtime_checkable
class Template(Protocol):
    """A slice's reader that can make lean ones for other slices, which share its header.

    A lean reader takes little memory, and can be read again after it is closed.
    """

    def open_twin(self, path: str) -> Reader | None:
        """Without parsing the file, if it differs from this one only in its pixels."""

    def lean_copy_of(self, other: Reader) -> Reader | None: ...


def open_stack(paths: Sequence[str], options: ReadOptions, warn: Warn) -> Reader:
    """`options.axes` names the axes of a slice, after Z or others with lengths that count files."""
    if not paths:
        raise ResampleError("--stack found no slices; name the files, or a folder that holds them.")
    if len(paths) == 1 and (volume := _opened_as_set(paths[0], options, warn)):
        return volume
    ordered = sorted(paths, key=natural_key)
    letters = _file_letters(ordered[0], options)
    lengths = split_run(letters, dict(options.lengths), len(ordered), "files")
    report_numbering(ordered, lengths, warn)
    of_a_slice = replace(
        options,
        axes=options.axes and options.axes.upper().removeprefix(letters),
        lengths=tuple(pair for pair in options.lengths if pair[0] not in letters),
    )
    return StackReader(ordered, dict(zip(letters, lengths, strict=True)), of_a_slice, warn)


def _file_letters(first: str, options: ReadOptions) -> str:
    """The axes that count files: those before as many as a slice's own planes need."""
    given = dict(options.lengths)
    letters = re.split("[SYX]", options.axes or "")[0]
    if not given.keys() & set(letters):
        return "Z"
    as_stored = ReadOptions(options.series)
    with _naming(first), closing(open_image(first, as_stored, ignore)) as reader:
        planes = math.prod(reader.image.shape[:-3])
        if not re.fullmatch(".*(SYX|YX.)", options.axes or ""):
            planes *= reader.image.length("S")
    while planes > 1 and letters[1:]:
        letters, planes = letters[:-1], planes // given.get(letters[-1], planes)
    return letters


def _opened_as_set(path: str, options: ReadOptions, warn: Warn) -> Reader | None:
    """Slices that list each other are one input, which is a volume already."""
    is_set = False
    # A fault is reported once the file is opened as a slice.
    with (
        suppress(ResampleError, OSError),
        closing(open_image(path, ReadOptions(options.series), ignore)) as reader,
    ):
        is_set = reader.image.length("Z") > 1 and len(reader.files) > 1
    return open_image(path, options, warn) if is_set else None


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ResampleError as error:
        raise ResampleError(f"slice '{path}': {error}") from error
    except OSError as error:
        raise ResampleError(f"slice '{path}' cannot be read: {error.strerror or error}.") from error


def _summary(image: Image) -> str:
    """All that the slices of a volume must share."""
    others = [f"{axis}={image.length(axis)}" for axis in image.axes if axis not in "XYZ"]
    parts = [f"{image.length('X')}x{image.length('Y')}", str(image.dtype)]
    parts += [part for part in others if not part.endswith("=1")]
    if (image.slope, image.intercept) != (1, 0):
        parts.append(f"scaled by {image.slope} plus {image.intercept}")
    return " ".join(parts)


def _differences(image: Image, first: Image, is_size_given: bool) -> list[str]:
    """Remarks on what a slice may have of its own, but the volume takes from the first."""
    differs = {
        "pixel size": (image.spacing[:2], image.unit) != (first.spacing[:2], first.unit)
        and not is_size_given,
        "nodata value": str(image.nodata) != str(first.nodata),
    }
    names = [name for name, is_different in differs.items() if is_different]
    return [f"its {name} is not that of the first slice, which is used." for name in names]


def _placed(volume: Image, origins: Matrix, warn: Warn) -> Image:
    """Slices that state places of their own give the step along Z."""
    if volume.affine is None or len(origins) != volume.length("Z") or (origins == origins[0]).all():
        return volume
    affine = volume.affine.copy()
    affine[:3, 2] = step = (origins[-1] - origins[0]) / (len(origins) - 1)
    length = float(np.linalg.norm(step))
    astray = np.abs(origins - np.linspace(origins[0], origins[-1], len(origins))).max()
    if astray > _EVEN_STEPS * length or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        warn(
            "in the order of their names, the slices' positions form no even stack; ignoring them."
        )
        return volume
    return replace(volume, affine=affine, spacing=(*volume.spacing[:2], float(f"{length:.6g}")))


def _with_channels_of(volume: Image, files: Sequence[Image]) -> Image:
    """Each file's lone channel gives its name and its colour, if all have one."""
    names = tuple(name for file in files for name in file.channel_names)
    colours = tuple(colour for file in files for colour in file.channel_colours)
    return replace(
        volume,
        channel_names=names if len(names) == len(files) else (),
        channel_colours=colours if len(colours) == len(files) else (),
    )


class StackReader(Reader):
    """Reads a volume whose slices are files, holding only a few of them open."""

    def __init__(
        self,
        paths: Sequence[str],
        counts: dict[str, int],
        options: ReadOptions,
        warn: Warn,
    ) -> None:
        """`counts` has the axes that count files, slowest first."""
        self._paths, self._counts = paths, counts
        self._channels: list[Image] = []  # These are the first file of each, if files count them.
        self._options = replace(options, spacing=None)
        self._partly_read: dict[int, Reader] = {}
        self._lean: dict[int, Reader] = {}  # These slices need not be parsed again to be read.
        first, origins = self._survey(warn, is_size_given=options.spacing is not None)
        self._slice = first
        own = [axis for axis in first.axes if axis not in counts]
        is_split = options.lengths or list(counts) != ["Z"]
        axes = "".join([*counts, *own]) if is_split else first.axes
        if self.chunk is not None:
            chunk = dict(zip(first.axes, self.chunk, strict=True))
            self.chunk = tuple(chunk.get(axis, 1) for axis in axes)
        volume = replace(
            first,
            axes=axes,
            shape=tuple(counts.get(axis, first.length(axis)) for axis in axes),
            spatial_rank=3 if "Z" in counts else first.spatial_rank,
            # Only TIFF's own metadata is made to outlive a change in the number of slices.
            metadata=first.metadata if isinstance(first.metadata, TiffMetadata) else None,
        )
        if self._channels:
            volume = _with_channels_of(volume, self._channels)
        self.image = with_spacing(_placed(volume, origins, warn), options.spacing)

    def _files_along(self, axis: str) -> range:
        """Those whose index along every other axis is 0."""
        if axis not in self._counts:
            return range(0)
        step = math.prod(list(self._counts.values())[list(self._counts).index(axis) + 1 :])
        return range(0, step * self._counts[axis], step)

    def _survey(self, warn: Warn, is_size_given: bool) -> tuple[Image, Matrix]:
        """Check every slice's header. Give the first one's image, and all stated origins."""
        origins = []
        first: Image | None = None
        files: list[Path] = []
        # Each remark is passed on once, with the first slice that it applies to.
        remarks: dict[str, str] = {}
        for z, (reader, said) in enumerate(self._opened_in_turn()):
            image, path = reader.image, self._paths[z]
            first = first or image
            if image is not first or z == 0:
                with _naming(path):
                    self._check(image, first)
                said += _differences(image, first, is_size_given)
            files += reader.files
            if z in self._files_along("C"):
                self._channels.append(image)
            is_placed = z in self._files_along("Z") and not image.assumed_origin
            if is_placed and (affine := image.affine_in(first.unit)) is not None:
                origins.append(affine[:3, 3])
            # A slice that can only be read from its start is, in effect, decoded whole.
            chunk = image.shape if reader.is_sequential else reader.chunk
            if chunk and math.prod(chunk) > math.prod(self.chunk or (0,)):
                self.chunk = chunk
            remarks |= {remark: path for remark in said if remark not in remarks}
        for remark, path in remarks.items():
            warn(f"slice '{path}': {remark}")
        self.files = tuple(files)
        assert first is not None
        return first, np.array(origins)

    def _opened_in_turn(self) -> Iterator[tuple[Reader, list[str]]]:
        """Each slice's reader, closed again, with its warnings. Lean ones are kept on the way."""
        template: Template | None = None
        for z, path in enumerate(self._paths):
            said: list[str] = []
            with _naming(path):
                twin = template.open_twin(path) if template else None
                reader = twin or self._open(path, said.append)
            reader.close()
            if z == 0 and isinstance(reader, Template):
                template = reader
            if lean := twin or (template.lean_copy_of(reader) if template else None):
                self._lean[z] = lean
            yield reader, said

    def _check(self, image: Image, first: Image) -> None:
        if image.length("Z") > 1:
            raise ResampleError(
                f"it is itself a stack of {image.length('Z')} slices; leave out --stack or, "
                "if those are channels, give --axes CYX."
            )
        if _summary(image) != _summary(first) or image.axes != first.axes:
            raise ResampleError(
                f"it is {_summary(image)}, but '{self._paths[0]}' is {_summary(first)}; "
                "leave out the files that are not slices of this volume."
            )
        if colour_key(image) != colour_key(first):
            raise ResampleError(
                f"its palette or colour model is not that of '{self._paths[0]}', so the same "
                "value would mean two colours; save the slices alike."
            )

    def _open(self, path: str, warn: Warn) -> Reader:
        return open_image(path, self._options, warn)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        spans = dict(zip(self.image.axes, box, strict=True))
        places = {
            int(np.ravel_multi_index(index, tuple(self._counts.values()))): index
            for index in product(*(spans[axis] for axis in self._counts))
        }
        slices = list(places)
        chunk_bytes = math.prod(self.chunk or ()) * out.itemsize
        fitting = max(1, resources.scratch_bytes // (4 * chunk_bytes))
        # A slice that stays open keeps what it has decoded for the next band of rows.
        keepable = slices[: min(fitting, _MOST_OPEN)]
        for z in [z for z in self._partly_read if z not in keepable]:
            self._partly_read.pop(z).close()
        has_more = box[-3].stop < self.image.length("Y") or box[-2].stop < self.image.length("X")
        workers = min(resources.threads, len(keepable))
        is_parallel = self.chunk is not None and workers > 1 and len(slices) >= resources.threads
        share = resources.scratch_bytes // len(keepable)
        each = (
            # A task on the pool must not wait for the pool, so each slice decodes on its own
            # thread.
            Resources(Inline(), 1, share)
            if is_parallel
            else replace(resources, scratch_bytes=share)
        )

        def read_slices(indices: Sequence[int]) -> None:
            for z in indices:
                own = {
                    axis: range(i, i + 1) for axis, i in zip(self._counts, places[z], strict=True)
                }
                part = tuple((spans | own).values())
                with _naming(self._paths[z]):
                    self._read_slice(z, part, out[boxes.slices(part, box)], each)
                    if not (has_more and z in keepable) or self._partly_read[z].is_sequential:
                        with closing(self._partly_read.pop(z)) as reader:
                            reader.verify()

        share_out(read_slices, slices, workers if is_parallel else 1, resources.pool)

    def _read_slice(self, z: int, box: Box, out: NDArray[Any], resources: Resources) -> None:
        if z not in self._partly_read:
            self._partly_read[z] = self._lean.get(z) or self._open(self._paths[z], ignore)
        spans = dict(zip(self.image.axes, box, strict=True))
        own = tuple(range(1) if axis in self._counts else spans[axis] for axis in self._slice.axes)
        samples = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
        self._partly_read[z].read(own, samples.reshape(boxes.shape_of(own)), resources)
        if samples is not out:
            out[...] = samples

    def layout(self) -> Layout:
        with _naming(self._paths[0]), closing(self._open(self._paths[0], ignore)) as reader:
            chunks, levels, _ = reader.layout()
        depth = self.image.spatial_shape[2:]
        return Layout(
            chunks and [*chunks[:2], *[1] * len(depth)],
            levels and [[*level[:2], *depth] for level in levels],
        )

    def close(self) -> None:
        while self._partly_read:
            self._partly_read.popitem()[1].close()
