"""nibabel's images as sources and results. Their headers go the way that a NIfTI file's does."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError

from resample_cli.core.errors import ResampleError
from resample_cli.formats import nifti
from resample_cli.formats.base import Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.memory import ArrayOutput, ArrayReader
from resample_cli.formats.nifti.describe import describe
from resample_cli.formats.nifti.header import Header, read_header
from resample_cli.formats.raw_volume import VolumeReader, content_of
from resample_cli.formats.spacing import checked
from resample_cli.formats.table import FORMATS

_NIFTI = next(spec for spec in FORMATS if spec.name == "NIfTI")
_WIDENED = {"bool": "uint8", "float16": "float32"}


class HeldNibabel:
    """Any of nibabel's spatial images."""

    gpu: int | None = None

    def __init__(self, image: Any) -> None:
        self._image = image
        self._stored: Any = None

    def __str__(self) -> str:
        return self._image.get_filename() or "the nibabel image"

    def open_reader(self, options: ReadOptions, warn: Warn) -> Reader:
        """Voxels that nibabel has left in a file are streamed from there."""
        proxy = self._image.dataobj
        is_plain_proxy = type(proxy) is nib.arrayproxy.ArrayProxy and proxy.order == "F"
        path = proxy.file_like if is_plain_proxy else None
        if isinstance(path, str | os.PathLike) and not str(path).endswith((".bz2", ".zst")):
            image = self._described(proxy.dtype, proxy.slope, proxy.inter, options, warn)
            file = io.FileIO(path)
            try:
                content, byte_order = content_of(file), proxy.dtype.byteorder
                return VolumeReader(image, (Path(path),), file, content, proxy.offset, byte_order)
            except BaseException:
                file.close()
                raise
        if self._stored is None:
            array = proxy.get_unscaled() if is_plain_proxy else np.asarray(proxy)
            dtype = _WIDENED.get(array.dtype.name, array.dtype.newbyteorder("="))
            self._stored = array.astype(dtype, copy=False)
        slope, intercept = (proxy.slope, proxy.inter) if is_plain_proxy else (1, 0)
        image = self._described(self._stored.dtype, slope, intercept, options, warn)
        return ArrayReader(image, self._stored.T[..., None].view(image.dtype).reshape(image.shape))

    def _described(
        self, dtype: np.dtype[Any], slope: float, intercept: float, options: ReadOptions, warn: Warn
    ) -> Image:
        """The header is the one that saving would write: the image's affine overrules its own."""
        given = self._image
        is_wide = isinstance(given.header, nib.Nifti2Header) or max(given.shape) > 32767
        try:
            kind = nib.Nifti2Image if is_wide else nib.Nifti1Image
            own = given.header if isinstance(given.header, nib.Nifti1Header) else None
            fields = kind(given.dataobj, given.affine, own, dtype=dtype).header
        except (HeaderDataError, ValueError) as error:
            raise ResampleError(f"NIfTI cannot describe it: {error}.") from None
        fields.set_slope_inter(slope, intercept)
        fields.write_to(stream := io.BytesIO())
        stream.seek(0)
        header = read_header(stream, False, warn).header  # type: ignore[arg-type]
        return checked(describe(header, options, False, warn))

    def plan_output(
        self, source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
    ) -> ArrayOutput:
        as_a_file = replace(options, extension=_NIFTI.written[0])
        outputs = (nifti.plan_output(source, [grid], as_a_file, warn) for grid in grids)
        return ArrayOutput([output.levels[0].image for output in outputs])

    def result(self, image: Image, array: Any) -> Any:
        header, given = image.metadata, self._image
        assert isinstance(header, Header)
        kind = nib.Nifti2Image if header.is_nifti2 else nib.Nifti1Image
        start = header.to_bytes()
        fields = kind.header_class.from_fileobj(io.BytesIO(start), check=False)
        if array.shape[-1] * array.itemsize != fields.get_data_dtype().itemsize:
            array = np.ascontiguousarray(np.moveaxis(array, -1, 0))
        data = array.reshape(-1).view(fields.get_data_dtype())
        data = data.reshape(fields.get_data_shape(), order="F")
        if (image.slope, image.intercept) != (1, 0):
            # Only a proxy can hold stored values together with their scaling.
            spec = data.shape, data.dtype, 0, image.slope, image.intercept
            data = nib.arrayproxy.ArrayProxy(io.BytesIO(array), spec, mmap=False)
        if not isinstance(given.header, nib.Nifti1Header):
            made = type(given)(data, fields.get_best_affine(), given.header, given.extra)
            try:
                made.set_data_dtype(image.dtype)
            except (HeaderDataError, MGHError):
                raise ResampleError(
                    f"nibabel's {type(given).__name__} cannot hold {image.dtype}; give another "
                    "--dtype, or make it a Nifti1Image first."
                ) from None
            return made
        keeps_version = isinstance(given.header, nib.Nifti2Header) == header.is_nifti2
        return (type(given) if keeps_version else kind)(
            data, fields.get_best_affine(), fields, given.extra
        )
