"""Small NIfTI files with exactly the header fields asked for, and formats driven directly."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
from support import succeed

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes

RESOURCES = Resources(ThreadPoolExecutor(2), threads=2, scratch_bytes=16 << 20)
RGB = np.dtype([(name, "u1") for name in "RGB"])
RGBA = np.dtype([(name, "u1") for name in "RGBA"])


def ramp(*shape, dtype="int16"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def doubled(array, axes=(0, 1, 2)):
    for axis in axes:
        array = array.repeat(2, axis)
    return array


def grid_matrix(steps):
    """From new index to old, where the first outer edges meet."""
    matrix = np.diag([*steps, 1.0])
    matrix[:3, 3] = (np.array(steps) - 1) / 2
    return matrix


def affine(sizes=(1, 1, 1), origin=(0, 0, 0), angles=(0, 0, 0)):
    return nib.affines.from_matvec(nib.eulerangles.euler2mat(*angles) * sizes, origin)


def save(path, data=None, *, sform=None, qform=None, kind=nib.Nifti1Header, order="<", **fields):
    """`data` is indexed [x, y, z, ...]. With neither form given, both are the identity."""
    data = ramp(4, 4, 4) if data is None else data
    header = kind(endianness=order)
    header.set_data_shape(data.shape)
    header.set_data_dtype(data.dtype)
    if sform is None and qform is None:
        sform = qform = np.eye(4)
    header.set_qform(sform if qform is None else qform, code=int(qform is not None))
    header.set_sform(sform, code=int(sform is not None))
    header.extensions += [nib.nifti1.Nifti1Extension(*e) for e in fields.pop("extensions", ())]
    for name, value in fields.items():
        header[name] = value
    with (gzip.open if path.name.lower().endswith(".gz") else open)(path, "wb") as file:
        header.write_to(file)
        file.write(data.astype(data.dtype.newbyteorder(order)).tobytes("F"))
    return path


def stored_header(path):
    """As in the file: nibabel's loader mends some fields and blanks others."""
    with nib.openers.ImageOpener(path) as file:
        return type(nib.load(path).header).from_fileobj(file, check=False)


def voxels(path):
    return np.asarray(nib.load(path).dataobj.get_unscaled())


def resampled(command, source, *options, name="out.nii", folder=None):
    """The output's path, and the warnings as one text."""
    output = (folder or source.parent) / name
    record = succeed(command, source, *options, "-o", output, "--force", "--device", "cpu")
    return output, "\n".join(record["warnings"])


def read(reader, box=None):
    box = box or boxes.whole(reader.image.shape)
    out = np.empty(boxes.shape_of(box), reader.image.dtype)
    reader.read(box, out, RESOURCES)
    return out
