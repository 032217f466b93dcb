"""The headers of a stack's slices: whether they make one volume, and which."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.spacing import with_spacing
from resample_cli.formats.table import open_image
from resample_cli.formats.tiff.colour import colour_key
from resample_cli.formats.tiff.metadata import TiffMetadata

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


class SliceSurvey(NamedTuple):
    """What the slices' headers show."""

    volume: Image
    slice_axes: str
    chunk: tuple[int, ...]  # It is the most that any slice decodes at once, or else empty.
    files: tuple[Path, ...]
    lean: dict[int, Reader]  # These slices need not be parsed again to be read.


@contextmanager
def naming_slice(path: str) -> Iterator[None]:
    try:
        yield
    except ResampleError as error:
        raise ResampleError(f"slice '{path}': {error}") from error
    except OSError as error:
        raise ResampleError(f"slice '{path}' cannot be read: {error.strerror or error}.") from error


def survey(
    paths: Sequence[str], counts: dict[str, int], options: ReadOptions, warn: Warn
) -> SliceSurvey:
    """Check every slice's header. `counts` has the axes that count files, slowest first."""
    along_c, along_z = _files_along("C", counts), _files_along("Z", counts)
    channels, origins, lean = [], [], {}
    files: list[Path] = []
    chunk: tuple[int, ...] = ()
    # Each remark is passed on once, with the first slice that it applies to.
    remarks: dict[str, str] = {}
    for z, (reader, lean_reader, said) in enumerate(_opened(paths, replace(options, spacing=None))):
        image = reader.image
        if z == 0:
            first = image
        if image is not first or z == 0:
            with naming_slice(paths[z]):
                _check(image, first, paths[0])
            said += _differences(image, first, is_size_given=options.spacing is not None)
        remarks |= {remark: paths[z] for remark in said if remark not in remarks}
        files += reader.files
        if lean_reader:
            lean[z] = lean_reader
        if z in along_c:
            channels.append(image)
        is_placed = z in along_z and not image.assumed_origin
        if is_placed and (affine := image.affine_in(first.unit)) is not None:
            origins.append(affine[:3, 3])
        # A slice that can only be read from its start is, in effect, decoded whole.
        own_chunk = image.shape if reader.is_sequential else reader.chunk
        if own_chunk and (not chunk or math.prod(own_chunk) > math.prod(chunk)):
            chunk = own_chunk
    for remark, path in remarks.items():
        warn(f"slice '{path}': {remark}")
    volume = _stacked(first, counts, is_split=bool(options.lengths) or list(counts) != ["Z"])
    if channels:
        volume = _with_channels_of(volume, channels)
    volume = with_spacing(_with_slice_step(volume, np.array(origins), warn), options.spacing)
    return SliceSurvey(volume, first.axes, chunk, tuple(files), lean)


def _files_along(axis: str, counts: dict[str, int]) -> range:
    """Those whose index along every other axis is 0."""
    if axis not in counts:
        return range(0)
    step = math.prod(list(counts.values())[list(counts).index(axis) + 1 :])
    return range(0, step * counts[axis], step)


def _opened(
    paths: Sequence[str], options: ReadOptions
) -> Iterator[tuple[Reader, Reader | None, list[str]]]:
    """Each slice's reader, closed again, with a lean one if it has that, and its warnings."""
    template: Template | None = None
    for z, path in enumerate(paths):
        said: list[str] = []
        with naming_slice(path):
            twin = template.open_twin(path) if template else None
            reader = twin or open_image(path, options, said.append)
        reader.close()
        if z == 0 and isinstance(reader, Template):
            template = reader
        yield reader, twin or (template.lean_copy_of(reader) if template else None), said


def _check(image: Image, first: Image, first_path: str) -> None:
    if image.length("Z") > 1:
        raise ResampleError(
            f"it is itself a stack of {image.length('Z')} slices; leave out --stack or, "
            "if those are channels, give --axes CYX."
        )
    if _summary(image) != _summary(first) or image.axes != first.axes:
        raise ResampleError(
            f"it is {_summary(image)}, but '{first_path}' is {_summary(first)}; "
            "leave out the files that are not slices of this volume."
        )
    if colour_key(image) != colour_key(first):
        raise ResampleError(
            f"its palette or colour model is not that of '{first_path}', so the same "
            "value would mean two colours; save the slices alike."
        )


def _stacked(first: Image, counts: dict[str, int], is_split: bool) -> Image:
    own = [axis for axis in first.axes if axis not in counts]
    axes = "".join([*counts, *own]) if is_split else first.axes
    return replace(
        first,
        axes=axes,
        shape=tuple(counts.get(axis, first.length(axis)) for axis in axes),
        spatial_rank=3 if "Z" in counts else first.spatial_rank,
        # Only TIFF's own metadata is made to outlive a change in the number of slices.
        metadata=first.metadata if isinstance(first.metadata, TiffMetadata) else None,
    )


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


def _with_slice_step(volume: Image, origins: Matrix, warn: Warn) -> Image:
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
