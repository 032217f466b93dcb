"""Opens an MRC file, and tells volumes from stacks of images."""

import io
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.streams import PIECE_BYTES, ForwardStream, Pieces, PieceStream
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.mrc import cell
from resample_cli.formats.mrc import header as mrc
from resample_cli.formats.mrc.header import MrcHeader
from resample_cli.formats.raw_volume import VolumeReader, check_size, content_of
from resample_cli.formats.series import pick_series
from resample_cli.formats.splitting import split_run
from resample_cli.formats.table import extension_of
from resample_cli.formats.volumes import axes, geometry


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    pick_series(1, options.series, warn)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(location))
        content = content_of(file)
        header, byte_order = mrc.parse_header(raw.read_up_to(content, mrc.HEADER_BYTES))
        image = describe(header, extension_of(location), options, warn)
        image = replace(image, is_compressed=content is not file)
        offset = mrc.HEADER_BYTES + int(header.fields["nsymbt"])
        if header.fields["mode"] in (mrc.SHORT_COMPLEX, mrc.NIBBLES):
            content = _widened(file, content, offset, header, byte_order)
            offset, byte_order = 0, "="
        reader = VolumeReader(image, (Path(location),), file, content, offset, byte_order)
        on_failure.pop_all()
    return reader


def describe(header: MrcHeader, extension: str, options: ReadOptions, warn: Warn) -> Image:
    mode, width, height = header.numbers("mode", "nx", "ny")
    if mode == mrc.BYTES and header.has_flag(mrc.PACKED_BYTES):
        raise ResampleError("it packs two pixels in a byte of mode 0; unpack it with newstack.")
    is_unsigned = (
        mode == mrc.BYTES and header.is_from_imod and not header.has_flag(mrc.SIGNED_BYTES)
    )
    dtype = np.dtype("uint8" if is_unsigned else mrc.MODE_TYPES[mode])
    if options.axes:
        sections = _sections_as_named(header, options)
    else:
        sections = _sections(header, extension, warn)
    lengths = sections | {"Y": height, "X": width, "S": 3 if mode == mrc.RGB else 1}
    image, _ = axes.image_of("".join(lengths), list(lengths.values()), dtype)
    (x, y, z), origin = cell.stored_steps(header, warn)
    image = geometry.with_steps(image, [x, y, z if "Z" in sections else None], origin)
    group = int(header.fields["ispg"])
    parts = {
        "text labels": header.labels,
        "extended header": header.fields["nsymbt"],
        "space group": group % 400 > 1,
    }
    image = replace(
        image,
        unit="angstrom" if any(image.spacing) else None,
        is_rgb=mode == mrc.RGB,
        metadata=header,
        metadata_only=tuple(name for name, is_present in parts.items() if is_present),
    )
    if options.spacing:
        image = replace(image, unit="angstrom")
    return geometry.corrected(image, options.spacing)


def _sections(header: MrcHeader, extension: str, warn: Warn) -> dict[str, int]:
    """The axes that the sections form. The images or the volumes of a stack count as frames."""
    group, count, per_volume = header.numbers("ispg", "nz", "mz")
    if group in mrc.VOLUME_STACK_GROUPS:
        if per_volume < 1 or count % per_volume:
            raise ResampleError(
                f"its {count} sections make no whole volumes of {per_volume}; say what they are "
                "with --axes, such as ZYX."
            )
        return {"T": count // per_volume, "Z": per_volume}
    if extension.startswith(mrc.STACK_EXTENSION):
        return {"T": count}
    if group == 0 and per_volume > 1 and count > 1:
        warn(
            f"its {count} sections are marked as separate images, so none is mixed with another; "
            "if they are the slices of a volume, give --axes ZYX."
        )
    return {"Z" if group else "T": count}


def _sections_as_named(header: MrcHeader, options: ReadOptions) -> dict[str, int]:
    """All but one of the axes need a length, unless the header tells that of Z."""
    group, count, per_volume, mode = header.numbers("ispg", "nz", "mz", "mode")
    letters = axes.check_letters(options.axes or "")
    outer = (letters.removesuffix("S") if mode == mrc.RGB else letters).removesuffix("YX")
    if set(outer) & set("YXS"):
        raise ResampleError(
            f"--axes {options.axes} must name its {count} sections and then end in YX, as T2ZYX."
        )
    lengths = dict(options.lengths)
    if group in mrc.VOLUME_STACK_GROUPS and len(set(outer) - set(lengths)) > 1:
        lengths.setdefault("Z", max(per_volume, 1))
    return dict(zip(outer, split_run(outer, lengths, count, "sections"), strict=True))


def _widened(
    file: io.FileIO, content: io.RawIOBase, offset: int, header: MrcHeader, byte_order: str
) -> ForwardStream:
    """The voxels of a mode that NumPy has no type for, in the type that they are served in."""
    mode, width, height, depth = header.numbers("mode", "nx", "ny", "nz")

    def from_nibbles(rows: NDArray[Any]) -> NDArray[Any]:
        return np.stack([rows & 15, rows >> 4], axis=-1).reshape(len(rows), -1)[:, :width]

    def from_shorts(rows: NDArray[Any]) -> NDArray[Any]:
        return rows.view(f"{byte_order}i2").astype(np.float32)

    row_bytes, widen = (
        ((width + 1) // 2, from_nibbles) if mode == mrc.NIBBLES else (4 * width, from_shorts)
    )
    check_size(offset + row_bytes * height * depth, file, content, "the file")

    def pieces() -> Pieces:
        content.seek(offset)
        step = max(1, PIECE_BYTES // row_bytes)
        for first in range(0, height * depth, step):
            rows = np.empty((min(step, height * depth - first), row_bytes), np.uint8)
            raw.read_exactly(content, raw.byte_view(rows))
            yield widen(rows).tobytes()
        if isinstance(content, ForwardStream):
            content.verify()

    return PieceStream(pieces(), f"mode {mode}", math.inf)
