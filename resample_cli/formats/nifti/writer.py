"""Streams a header and its voxels into one file."""

import math
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.formats.base import Resources, Writer
from resample_cli.formats.deflating import Strides
from resample_cli.formats.gzip_stream import Deflater
from resample_cli.formats.image import Image
from resample_cli.formats.raw import byte_view

_COPY_BYTES = 4 << 20


class NiftiWriter(Writer):
    def __init__(
        self, path: Path, start: bytes, is_gzip: bool, resources: Resources, image: Image
    ) -> None:
        self._cleanup = ExitStack()
        self._file = self._cleanup.enter_context(path.open("wb"))
        self._sink: Deflater | BinaryIO = self._file
        if is_gzip:
            self._sink = Deflater(self._file, resources, start, self._strides(image))
            self._cleanup.callback(self._sink.abandon)
        else:
            self._file.write(start)

    def _strides(self, image: Image) -> Strides:
        return Strides.of(image.shape[-3:], image.dtype.itemsize)

    def write(self, box: Box, data: NDArray[Any]) -> None:
        self._sink.write(byte_view(data))

    def finish(self) -> None:
        if isinstance(self._sink, Deflater):
            self._sink.finish()
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._cleanup.close()


class PlanarWriter(NiftiWriter):
    """Stores each sample as a volume of its own. All but the first wait in a nameless file."""

    def __init__(
        self, path: Path, start: bytes, is_gzip: bool, resources: Resources, image: Image
    ) -> None:
        super().__init__(path, start, is_gzip, resources, image)
        self._waiting = self._cleanup.enter_context(tempfile.TemporaryFile(dir=path.parent))  # noqa: SIM115
        self._volume_bytes = math.prod(image.shape[:-1]) * image.dtype.itemsize
        self._written_bytes = 0  # of each sample

    def _strides(self, image: Image) -> Strides:
        return Strides.of((*image.shape[-3:-1], 1), image.dtype.itemsize)

    def write(self, box: Box, data: NDArray[Any]) -> None:
        super().write(box, np.ascontiguousarray(data[..., 0]))
        for sample in range(1, data.shape[-1]):
            self._waiting.seek((sample - 1) * self._volume_bytes + self._written_bytes)
            self._waiting.write(byte_view(np.ascontiguousarray(data[..., sample])))
        self._written_bytes += data[..., 0].nbytes

    def finish(self) -> None:
        self._waiting.seek(0)
        while piece := self._waiting.read(_COPY_BYTES):
            self._sink.write(piece)
        super().finish()
