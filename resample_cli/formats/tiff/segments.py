"""Where an image's strips or tiles lie, checked against what its files hold.

The image is one array: the axes that count pages, then a page's five (separate samples, depth,
rows, columns, interleaved samples). Segments cut that array into a regular grid.
"""

from __future__ import annotations

import itertools
import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.directories import JpegContext, Page
from resample_cli.formats.tiff.tags import Tag

# The most that a codec can expand its input: LZW, JPEG, Deflate (twice), PackBits, Zstandard.
_HIGHEST_RATIO = {5: 2731, 7: 2048, 8: 1032, 32946: 1032, 32773: 64, 50000: 32768}
_COMPLEX_INTEGER = 5

Numbered = Iterable[tuple[int, Page]]


@record
class Segments:
    """The strips or tiles of one image."""

    array_shape: tuple[int, ...]
    shape: tuple[int, ...]  # of one segment; those at the far edges may hold less
    offsets: NDArray[np.int64]  # [page, segment]; 0 where a sparse file stores none
    byte_counts: NDArray[np.int64]
    paths: list[Path]  # of each page
    jpeg: list[JpegContext]  # of each page
    numbers: list[int]  # Messages count planes by these.
    is_raw: bool  # any row can be read without those before it

    def touching(self, box: Box) -> Iterator[tuple[tuple[int, int], Box]]:
        """The page and number, and the extent, of each segment that holds a part of the box."""
        along = [
            [(i, range(i * step, min((i + 1) * step, length))) for i in cells]
            for cells, length, step in zip(
                boxes.blocks_touched(box, self.shape), self.array_shape, self.shape, strict=True
            )
        ]
        grid = boxes.block_counts(self.array_shape, self.shape)
        for corner in itertools.product(*along):
            number = 0
            for (index, _), count in zip(corner, grid, strict=True):
                number = number * count + index
            yield divmod(number, self.offsets.shape[1]), tuple(span for _, span in corner)


def locate(keyframe: TiffPage, page_counts: tuple[int, ...], pages: Numbered) -> Segments:
    """The segments of an image whose pages are counted along axes of the given lengths.

    A lone page of a longer image is followed in the file by the others' samples.
    """
    samples = keyframe.shaped[-1]
    if keyframe.is_tiled:
        shape = (1, keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth, samples)
    else:
        shape = (1, 1, keyframe.rowsperstrip, keyframe.imagewidth, samples)
    if min(*shape, *keyframe.shaped, *page_counts) < 1:
        raise damaged("its image, strips or tiles have a size of 0")
    segments = _gathered(keyframe, shape, pages)
    is_run = len(segments.paths) == 1 < math.prod(page_counts)
    segments = _checked(segments, keyframe)
    array_shape = (*page_counts, *keyframe.shaped)
    segments = replace(segments, array_shape=array_shape, shape=(1,) * len(page_counts) + shape)
    if not segments.is_raw or shape[-2] != keyframe.imagewidth:
        return segments
    return _joined(segments, keyframe, is_run)


def _gathered(keyframe: TiffPage, shape: tuple[int, ...], pages: Numbered) -> Segments:
    count = math.prod(boxes.block_counts(keyframe.shaped, shape))
    offsets, byte_counts = array("q"), array("q")
    paths: list[Path] = []
    jpeg: list[JpegContext] = []
    numbers = []
    for number, page in pages:
        listed = min(len(page.offsets), len(page.byte_counts))
        if listed < count:
            raise damaged(f"plane {number} lists {listed} of its {count} strips or tiles")
        offsets.extend(page.offsets[:count])
        byte_counts.extend(page.byte_counts[:count])
        paths.append(page.path)
        numbers.append(number)
        jpeg.append(jpeg[-1] if jpeg and jpeg[-1] == page.jpeg else page.jpeg)
    is_raw = (
        keyframe.compression == keyframe.predictor == keyframe.fillorder == 1
        and keyframe.sampleformat != _COMPLEX_INTEGER
        and isinstance(keyframe.bitspersample, int)
        and (keyframe.bitspersample != 24 or keyframe.sampleformat == 1)
    )
    table = [np.array(column, np.int64).reshape(-1, count) for column in (offsets, byte_counts)]
    return Segments(keyframe.shaped, shape, table[0], table[1], paths, jpeg, numbers, is_raw)


def _row_bytes(keyframe: TiffPage, columns: int) -> int:
    bits = keyframe.bitspersample
    pixel_bits = sum(bits) if isinstance(bits, tuple) else bits * keyframe.shaped[-1]
    return -(-columns * pixel_bits // 8)


def _checked(segments: Segments, keyframe: TiffPage) -> Segments:
    """Refuse segments that are missing, too short for their samples, or past the file's end."""
    offsets, counts = segments.offsets, segments.byte_counts
    stored = offsets > 0
    may_be_sparse = keyframe.is_tiled or any(
        code in keyframe.tags for code in (Tag.GEO_KEYS, Tag.PIXEL_SCALE, Tag.GDAL_NODATA)
    )
    if not segments.is_raw:
        stored &= counts > 0
    if not stored.all() and not (may_be_sparse and not counts[~stored].any()):
        raise damaged("some of its strips were never written")
    _, depth, rows, columns, _ = segments.shape
    row_bytes = _row_bytes(keyframe, columns)
    if depth * rows * row_bytes >= 2**62:
        raise damaged("its header claims more data than any file holds")
    # Only the rows within the image count, as some writers do not pad the last ones.
    tops = np.arange(0, keyframe.imagelength, rows)
    needed = np.broadcast_to(
        (np.minimum(rows, keyframe.imagelength - tops) * row_bytes)[:, None, None],
        boxes.block_counts(segments.array_shape, segments.shape),
    ).reshape(-1)
    if segments.is_raw:
        # Some old writers leave the byte counts at zero.
        counts = np.where(counts == 0, needed, counts)
    ratio = 1 if keyframe.compression == 1 else _HIGHEST_RATIO.get(keyframe.compression)
    if ratio and (stored & (counts < needed // ratio)).any():
        raise damaged("its header claims more data than its strips or tiles hold")
    if segments.is_raw and depth == 1:
        counts = np.broadcast_to(needed, offsets.shape)
    sizes = {path: path.stat().st_size for path in set(segments.paths)}
    room = np.array([sizes[path] for path in segments.paths])[:, None] - offsets
    if (late := (stored & (counts > room)).any(axis=1)).any():
        number, path = segments.numbers[late.argmax()], segments.paths[late.argmax()]
        raise damaged(f"plane {number} lies past the end of '{path.name}'")
    return replace(segments, offsets=np.where(stored, offsets, 0), byte_counts=counts)


def _joined(segments: Segments, keyframe: TiffPage, is_run: bool) -> Segments:
    """Uncompressed strips that follow each other as one segment a page, or one in all."""
    offsets, counts = segments.offsets, segments.byte_counts
    if segments.shape[-4] > 1 or not offsets.all() or (np.diff(offsets) != counts[:, :-1]).any():
        return segments
    page_bytes = math.prod(keyframe.shaped[:3]) * _row_bytes(keyframe, keyframe.imagewidth)
    starts = offsets[:, :1]
    if is_run:
        end = int(starts[0, 0]) + math.prod(segments.array_shape[:-5]) * page_bytes
        if end > segments.paths[0].stat().st_size:
            raise damaged("its header claims more planes than it holds")
    shape = (*segments.shape[:-5], *keyframe.shaped)
    if len(set(segments.paths)) == 1 and (np.diff(starts[:, 0]) == page_bytes).all():
        shape, starts = segments.array_shape, starts[:1]
    # Byte counts and tables are for decoding only.
    return replace(segments, shape=shape, offsets=starts.copy(), byte_counts=np.zeros_like(starts))
