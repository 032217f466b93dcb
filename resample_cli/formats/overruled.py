"""`--axes` and `--input-spacing`, for a reader that knows only what its file says."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.axis_order import as_stored, read_into
from resample_cli.formats.base import Layout, Reader, ReadOptions
from resample_cli.formats.image import Image, image_axes
from resample_cli.formats.spacing import checked, corner_affine, with_spacing

_LETTERS = "TZCYXSQ"


def overruled(reader: Reader, options: ReadOptions) -> Reader:
    if options.axes is not None:
        reader = _RenamingReader(reader, _stored_axes(reader.image, options.axes))
    reader.image = checked(with_spacing(reader.image, options.spacing))
    return reader


def _stored_axes(image: Image, asked: str) -> dict[str, str]:
    """The file's axis for each letter that is asked for."""
    if set(asked) - set(_LETTERS) or len(set(asked)) < len(asked) or set("XY") - set(asked):
        raise ResampleError(
            f"--axes {asked} must name X and Y, and may name T, Z, C, S and Q, each once."
        )
    long = [axis for axis in image.axes if image.length(axis) > 1 or axis in "XY"]
    with_z = [axis for axis in image.axes if axis in long or axis == "Z"]
    for stored in (long, with_z):
        if len(stored) == len(asked):
            return dict(zip(asked, stored, strict=True))
    raise ResampleError(
        f"--axes {asked} names {len(asked)} axes, but the file stores {len(long)}: "
        f"{''.join(long)}, of lengths {tuple(map(image.length, long))}; give one letter for "
        "each, in that order."
    )


def _renamed(image: Image, stored_as: dict[str, str]) -> Image:
    """What the file says of an axis holds only while the axis keeps its name."""
    axes = image_axes(stored_as)
    changed = {axis for pair in stored_as.items() if len(set(pair)) > 1 for axis in pair}
    image = replace(
        image,
        axes=axes,
        shape=tuple(image.length(stored_as[axis]) if axis in stored_as else 1 for axis in axes),
        spatial_rank=3 if "Z" in stored_as else 2,
    )
    if "Z" in changed:
        spacing = (*image.spacing[:2], None)
        affine = corner_affine(spacing) if image.assumed_origin else image.affine
        image = replace(image, spacing=spacing, affine=affine)
    if "T" in changed:
        image = replace(image, frame_seconds=None)
    if "C" in changed:
        image = replace(image, channel_names=(), channel_colours=())
    if "S" in changed:
        is_rgb = image.length("S") == 3
        image = replace(image, is_rgb=is_rgb, straight_alpha=None, metadata=None)
    return image


class _RenamingReader(Reader):
    """Serves another reader's image along axes with other names."""

    def __init__(self, reader: Reader, stored_as: dict[str, str]) -> None:
        new_names = {old: new for new, old in stored_as.items()}
        self._reader, self._slots = reader, [new_names.get(axis) for axis in reader.image.axes]
        self.image, self.files = _renamed(reader.image, stored_as), reader.files
        stored = reader.image
        order = [stored_as[axis] for axis in self.image.axes if axis in stored_as]
        keeps_order = order == sorted(order, key=stored.axes.index)
        self.is_sequential = reader.is_sequential and keeps_order
        # A stream that is not read in its order has to be decoded whole.
        if chunk := stored.shape if reader.is_sequential and not keeps_order else reader.chunk:
            sides = dict(zip(stored.axes, chunk, strict=True))
            self.chunk = tuple(sides.get(stored_as.get(axis, ""), 1) for axis in self.image.axes)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        stored_box, view = as_stored(self.image.axes, self._slots, box, out)
        read_into(self._reader, stored_box, view, resources)

    def layout(self) -> Layout:
        return self._reader.layout()

    def verify(self) -> None:
        self._reader.verify()

    def close(self) -> None:
        self._reader.close()
