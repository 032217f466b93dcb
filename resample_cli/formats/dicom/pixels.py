"""The stored samples of one frame."""

from __future__ import annotations

import io
import math
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.dicom.damage import CUT_SHORT, FileFault, damaged
from resample_cli.formats.dicom.decoders import CODECS, decoder_for
from resample_cli.formats.dicom.header import inflated_content
from resample_cli.formats.dicom.storage import PixelEncoding, PixelStorage

# With this before them, a frame's items read as the pixels of a file of one frame.
_EMPTY_OFFSET_TABLE = b"\xfe\xff\x00\xe0\0\0\0\0"


class FrameSource:
    """Reads frames, on any number of threads, without parsing a header again."""

    def __init__(self) -> None:
        self._inflated: tuple[PixelStorage, bytes] | None = None
        self._inflating = threading.Lock()

    def read(self, storage: PixelStorage, index: int, box: Box, out: NDArray[Any]) -> None:
        """Fill `out`, which is C-contiguous and of the stored type, with a box in Y, X and S."""
        encoding = storage.encoding
        if encoding.is_plain:
            offset = storage.offsets[0] + index * encoding.frame_bits // 8
            with io.FileIO(storage.path) as file:
                try:
                    raw.read_box(file, offset, encoding.shape, box, out)
                except ResampleError:
                    raise FileFault(CUT_SHORT) from None
        else:
            whole = boxes.whole(encoding.shape)
            out[...] = self._decoded(storage, index)[boxes.slices(box, whole)]
        _keep_stored_bits(out, encoding)

    def close(self) -> None:
        self._inflated = None

    def _decoded(self, storage: PixelStorage, index: int) -> NDArray[Any]:
        encoding = storage.encoding
        if encoding.is_encapsulated:
            start, stop = storage.offsets[index : index + 2]
            return _decode(_EMPTY_OFFSET_TABLE + _bytes(storage, start, stop), encoding, 0)
        # Plain frames need not begin at a whole byte or word, but every sixteenth one does.
        before = index % 16 if encoding.frame_bits % 16 else 0
        start = storage.offsets[0] + (index - before) * encoding.frame_bits // 8
        stop = start + 2 * math.ceil((before + 1) * encoding.frame_bits / 16)
        if encoding.is_in_deflated_file:
            data = self._content(storage)[start:stop]
        else:
            data = _bytes(storage, start, stop)
        if encoding.bits_allocated == 1:
            return _unpacked(data, encoding, before)
        return _decode(data, encoding, before)

    def _content(self, storage: PixelStorage) -> bytes:
        """A file of many frames is inflated once for all of them."""
        if storage.frame_count == 1:
            return _inflate(storage)
        with self._inflating:
            if self._inflated is None or self._inflated[0] is not storage:
                self._inflated = storage, _inflate(storage)
            return self._inflated[1]


def _inflate(storage: PixelStorage) -> bytes:
    with Path(storage.path).open("rb") as file:
        return inflated_content(file)


def _bytes(storage: PixelStorage, start: int, stop: int) -> bytes:
    with io.FileIO(storage.path) as file:
        return os.pread(file.fileno(), stop - start, start)


def _unpacked(data: bytes, encoding: PixelEncoding, index: int) -> NDArray[Any]:
    """pydicom 3.0 loses the last bits of a frame that begins in the middle of a byte."""
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    frame = bits[index * encoding.frame_bits :][: encoding.frame_bits]
    if len(frame) < encoding.frame_bits:
        raise FileFault(CUT_SHORT)
    return frame.reshape(encoding.shape)


def _decode(data: bytes, encoding: PixelEncoding, index: int) -> NDArray[Any]:
    codec = CODECS[encoding.syntax] if encoding.is_encapsulated else None
    plain = uid.ExplicitVRBigEndian if encoding.is_big_endian else uid.ExplicitVRLittleEndian
    rows, columns, samples = encoding.shape
    floats = {"float32": "FloatPixelData", "float64": "DoubleFloatPixelData"}
    options: dict[str, Any] = {
        "codec": codec,
        "rows": rows,
        "columns": columns,
        "samples_per_pixel": samples,
        "number_of_frames": index + 1,
        "bits_allocated": encoding.bits_allocated,
        "bits_stored": encoding.bits_stored,
        "pixel_representation": int(encoding.dtype.kind == "i"),
        "photometric_interpretation": encoding.photometric,
        "planar_configuration": int(encoding.is_planar),
        "pixel_keyword": floats.get(encoding.dtype.name, "PixelData"),
        "pixel_vr": "OW" if encoding.is_in_words else "OB",
        "correct_unused_bits": False,
    }
    try:
        decoder = decoder_for(codec.family if codec else plain)
        frame, _ = decoder.as_array(data, index=index, validate=False, **options)
        return frame.reshape(encoding.shape)
    except MemoryError:
        raise
    except Exception:
        raise damaged("its pixels cannot be decoded") from None


def _keep_stored_bits(samples: NDArray[Any], encoding: PixelEncoding) -> None:
    """The other bits may hold an overlay, or lack the sign's extension."""
    width = 8 * samples.itemsize
    if encoding.bits_stored < width and encoding.bits_allocated > 1:
        if encoding.dtype.kind == "u" and encoding.high_bit == encoding.bits_stored - 1:
            samples &= (1 << encoding.bits_stored) - 1
        else:
            samples <<= width - 1 - encoding.high_bit
            samples >>= width - encoding.bits_stored
