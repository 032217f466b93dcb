"""imagecodecs as a plugin of pydicom's decoder, for every compression.

The plugin is added to decoders of our own, so other users of pydicom in the process see no change.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

_END_OF_IMAGE = b"\xff\xd9"


class FrameCodec(NamedTuple):
    """How the frames of a transfer syntax are decoded."""

    decode: Callable[[bytes, DecodeRunner], NDArray[Any]]
    # pydicom mends signs and colours as it would for this syntax, which it is sure to know.
    family: uid.UID


@cache
def decoder_for(syntax: uid.UID) -> Decoder:
    decoder = Decoder(syntax)
    if syntax.is_encapsulated:
        decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def is_available(syntax: str) -> bool:
    """pydicom asks this of a plugin."""
    return True


def decode_frame(data: bytes, runner: DecodeRunner) -> memoryview:
    samples = runner.get_option("codec").decode(data, runner)
    runner.set_option("planar_configuration", 0)
    return np.ascontiguousarray(samples, runner.pixel_dtype).data


def _shape(runner: DecodeRunner) -> tuple[int, ...]:
    samples = runner.samples_per_pixel
    return (runner.rows, runner.columns, samples) if samples > 1 else (runner.rows, runner.columns)


def _decoded(codec: str, data: bytes, runner: DecodeRunner, **options: Any) -> NDArray[Any]:
    """A codec refuses an `out` of the wrong shape before it allocates what a damaged frame claims.

    It also refuses the wrong type, and a frame's may be narrower than the header's or differ from
    it in sign, so each is offered in turn.
    """
    import imagecodecs

    decode = partial(getattr(imagecodecs, f"{codec}_decode"), data, **options)
    for size in (4, 2, 1):
        for kind in "ui" if size <= runner.pixel_dtype.itemsize else "":
            with suppress(ValueError):
                return np.asarray(decode(out=np.empty(_shape(runner), f"{kind}{size}")))
    raise ValueError("the frame does not have the shape in the header")


def _jpeg(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    # Naming one colour space for both sides leaves any conversion to pydicom.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    decode = partial(_decoded, "jpeg8", runner=runner, colorspace=space, outcolorspace=space)
    end = data.rindex(_END_OF_IMAGE)
    samples = decode(data)
    # Where the data runs out, libjpeg silently fills in mid-grey. If that is what happened, then
    # more data changes the result.
    if samples.flat[-1] in (1 << 7, 1 << 11, 1 << 15, 1 << runner.bits_stored - 1):
        longer = data[:end] + b"\xaa" * 256 + _END_OF_IMAGE
        if not np.array_equal(samples, decode(longer)):
            raise ValueError("the frame ends early")
    return samples


def _jpeg_ls(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    import imagecodecs

    if runner.samples_per_pixel == 1:
        return _decoded("jpegls", data, runner)
    # Colours may be stored in planes, which imagecodecs turns round only in an array of its own.
    return imagecodecs.jpegls_decode(data).reshape(_shape(runner))


def _jpeg_2000(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    data.rindex(_END_OF_IMAGE)  # OpenJPEG would decode a part of a frame to a blurred whole.
    return _decoded("jpeg2k", data, runner, planar=False, numthreads=1)


def _jpeg_xl(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    if runner.samples_per_pixel == 3:
        runner.set_option("photometric_interpretation", "RGB")
    return _decoded("jpegxl", data, runner, numthreads=1)


def _run_lengths(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    """Each byte of each sample is a segment of PackBits, the most significant first."""
    import imagecodecs

    count, *starts = struct.unpack_from("<16L", data)
    pixels, dtype = runner.rows * runner.columns, runner.pixel_dtype
    segments = [
        np.frombuffer(imagecodecs.packbits_decode(data[start:stop]), np.uint8, pixels)
        for start, stop in pairwise([*starts[:count], len(data)])
    ]
    return np.stack(segments, axis=-1).view(dtype.newbyteorder(">")).reshape(_shape(runner))


def _uncompressed(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    shape = _shape(runner)
    if runner.bits_allocated == 1:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[: math.prod(shape)].reshape(shape)
    samples = np.frombuffer(data, runner.pixel_dtype, math.prod(shape))
    is_planar = runner.samples_per_pixel > 1 and runner.planar_configuration == 1
    return samples.reshape(shape[-1], -1).T if is_planar else samples


def _deflated(data: bytes, runner: DecodeRunner) -> NDArray[Any]:
    most = math.prod(_shape(runner)) * runner.pixel_dtype.itemsize
    return _uncompressed(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most), runner)


def _syntaxes(*endings: str) -> list[str]:
    return [f"1.2.840.10008.1.2.{ending}" for ending in endings]


CODECS = {
    syntax: codec
    for syntaxes, codec in (
        (_syntaxes("4.50", "4.51", "4.53", "4.55"), FrameCodec(_jpeg, uid.JPEGExtended12Bit)),
        (_syntaxes("4.57", "4.70"), FrameCodec(_jpeg, uid.JPEGLossless)),
        (_syntaxes("4.80", "4.81"), FrameCodec(_jpeg_ls, uid.JPEGLSLossless)),
        (
            _syntaxes("4.90", "4.91", "4.201", "4.202", "4.203"),
            FrameCodec(_jpeg_2000, uid.JPEG2000),
        ),
        (_syntaxes("4.110", "4.111", "4.112"), FrameCodec(_jpeg_xl, uid.RLELossless)),
        (_syntaxes("5"), FrameCodec(_run_lengths, uid.RLELossless)),
        (_syntaxes("1.98"), FrameCodec(_uncompressed, uid.RLELossless)),
        (_syntaxes("8.1"), FrameCodec(_deflated, uid.RLELossless)),
    )
    for syntax in syntaxes
}
