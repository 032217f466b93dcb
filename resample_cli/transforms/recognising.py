"""Tells from a file's content whose it is, and hands it to that tool's reader.

Names tell little: `.mat` may be ITK's, FSL's or MATLAB's. An image is told by its header, in
`recognising_fields`. That module needs nibabel and the reader of HDF5 needs h5py, so each is
imported only for its own files.
"""

import re
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats import disk
from resample_cli.formats.table import format_named, store_format
from resample_cli.transforms import itk_files
from resample_cli.transforms.elastix import read_elastix
from resample_cli.transforms.itk import from_records
from resample_cli.transforms.lta import read_lta
from resample_cli.transforms.plain import read_mcflirt, read_plain
from resample_cli.transforms.prefixes import check_convention
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import read_bytes, read_text

_START_BYTES = 1024
_HDF5 = b"\x89HDF"
_ITK_TEXT = re.compile(rb"(\xef\xbb\xbf)?\s*#\s*Insight Transform File")
# Each is how a file begins, with what that is and what to do about it.
_NOT_READ = {
    rb"MATLAB \d": "a MATLAB file, such as SPM's _sn.mat, which is not read; have SPM write it as "
    "a y_ field",
    rb"MNI Transform File": "an MNI .xfm, which is not read; convert it with lta_convert",
    rb"mrtrix image": "an MRtrix image, which is not read; convert it to NIfTI with mrconvert",
    rb"! TYPEDSTREAM": "CMTK's, which is not read; convert it with xform2itk or xform2dfield",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it as UTF-8",
    rb"\S+\s*\n(\s*[\d.]+[ \t\r]*\n){3}(\s*(\S+[ \t]+){3}\S+[ \t\r]*\n){3}": "FreeSurfer's "
    "register.dat, which is not read; convert it with lta_convert",
}
_UNKNOWN = (
    "it is no transform that is read; those are ITK's and ANTs', elastix's, FSL's, FreeSurfer's "
    ".lta, MRtrix's, NiftyReg's and SPM's, and a field must be named as an image."
)


def read_by_content(path: Path, convention: str) -> Transform:
    disk.check_not_special(path)
    if disk.is_folder(path):
        return (
            _read_image(path, convention) if store_format(path) else read_mcflirt(path, convention)
        )
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise ResampleError("the file is empty; copy or write it again.")
    if transform := _read_itk(path, start):
        check_convention(convention, "ITK's")
        return transform
    if format_named(path.name):
        return _read_image(path, convention)
    for pattern, what in _NOT_READ.items():
        if re.match(pattern, start):
            raise ResampleError(f"it is {what}.")
    if path.suffix.lower() == ".m3z":
        raise ResampleError(
            "it is FreeSurfer's .m3z, which is not read; convert it with mri_warp_convert --outitk."
        )
    if b"\0" in start:
        raise ResampleError(_UNKNOWN)
    return _read_text(path, convention)


def _read_itk(path: Path, start: bytes) -> Transform | None:
    if start.startswith(_HDF5):
        from resample_cli.transforms.itk_hdf5 import read_hdf5

        return read_hdf5(path)
    if itk_files.is_binary(start):
        return from_records(itk_files.binary_records(read_bytes(path)))
    if _ITK_TEXT.match(start):
        return from_records(itk_files.text_records(read_text(path)))
    return None


def _read_image(path: Path, convention: str) -> Transform:
    from resample_cli.transforms.recognising_fields import read_field

    return read_field(path, convention)


def _read_text(path: Path, convention: str) -> Transform:
    text = read_text(path)

    def has_line(start: str) -> bool:
        return re.search(rf"^[^\S\n]*+{start}", text, re.MULTILINE) is not None

    if has_line(r"\([ \t]*(Transform|NumberOfParameters)\b"):
        check_convention(convention, "elastix's")
        return read_elastix(path, text)
    if has_line(r"type[ \t]*=") and has_line(r"nxforms"):
        check_convention(convention, "FreeSurfer's LTA")
        return read_lta(text)
    if has_line(r"(?i:[-+.\d]|nan\b|inf\b)") or not has_line(r"[^#\s]"):
        return read_plain(text, convention)
    raise ResampleError(_UNKNOWN)
