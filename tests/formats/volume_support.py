"""What the tests of NRRD, MetaImage, MGH and MRC share. Arrays are ...ZYX, and affines are RAS."""

import io
from contextlib import closing

import mrcfile
import nibabel as nib
import numpy as np
import SimpleITK as sitk
from support import succeed

from resample_cli.codecs.parallel import Inline, Resources
from resample_cli.core import boxes
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.table import open_image

TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def read(path):
    """The image as the product describes it, and its voxels without the axes of length 1."""
    with closing(open_image(str(path), ReadOptions(), ignore)) as reader:
        data = np.empty(reader.image.shape, reader.image.dtype)
        reader.read(boxes.whole(data.shape), data, Resources(Inline(), 1, 1 << 26))
        reader.verify()
    return reader.image, data.squeeze()


def convert(source, output, *options):
    """Its warnings, as one text."""
    return " ".join(succeed("convert", source, "-o", output, "--force", *options)["warnings"])


def itk_save(path, data, affine=None, is_vector=False, compress=False, **keys):
    image = sitk.GetImageFromArray(data, is_vector)
    if affine is not None:
        rank, in_lps = image.GetDimension(), TO_RAS @ affine
        spacing = np.linalg.norm(in_lps[:rank, :rank], axis=0)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((in_lps[:rank, :rank] / spacing).ravel().tolist())
        image.SetOrigin(in_lps[:rank, 3].tolist())
    for key, value in keys.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path, compress)
    return path


def itk_load(path):
    """The voxels, with any components last, and the affine."""
    image = sitk.ReadImage(path)
    rank = image.GetDimension()
    spatial = min(rank, 3)
    steps = np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = image.GetOrigin()[:spatial]
    return sitk.GetArrayFromImage(image), TO_RAS @ affine


def mgh_load(path):
    image = nib.load(path)
    data = np.asarray(image.dataobj).T
    return data.astype(data.dtype.name), image.affine


def mrc_load(path):
    """The voxels and the header of a file that the validator accepts."""
    complaints = io.StringIO()
    assert mrcfile.validate(path, complaints), complaints.getvalue()
    with mrcfile.open(path) as file:
        return file.data.copy(), file.header.copy()


def outside_load(path):
    return mgh_load(path) if path.suffix in (".mgh", ".mgz") else itk_load(path)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
