"""What --like has to assume about a unit or a position, it says."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from nibabel.affines import from_matvec
from support import random_array, succeed

from resample_cli.core.units import parse_length
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import corner_affine, with_spacing
from resample_cli.planning.world import index_matrix

DATA = random_array((4, 6, 8), "uint8")
SHIFTED = from_matvec(np.eye(3) * 2, (2, 0, 0))


def write_nifti(path, affine, unit):
    image = nib.Nifti1Image(DATA.T, affine)
    image.header.set_zooms((2, 2, 2))
    image.header.set_xyzt_units(unit)
    nib.save(image, path)
    return path


def like(source, reference, *options):
    record = succeed("resize", source, "--like", reference, "--force", *options)
    return record["output"], " ".join(record["warnings"])


def test_a_nifti_without_forms_starts_at_the_origin(tmp_path):
    bare = write_nifti(tmp_path / "bare.nii", None, "mm")
    shifted = write_nifti(tmp_path / "shifted.nii", SHIFTED, "mm")
    output, warnings = like(bare, shifted)
    np.testing.assert_array_equal(nib.load(output).dataobj[:-1], DATA.T[1:])
    assert "no position is stated for it, so voxel 0" in warnings
    output, warnings = like(shifted, bare)
    np.testing.assert_array_equal(nib.load(output).dataobj[1:], DATA.T[:-1])
    assert "no position is stated for the reference" in warnings
    assert nib.load(output).header["sform_code"] == nib.load(output).header["qform_code"] == 0


@pytest.mark.parametrize(
    ("ours", "theirs", "start"),
    [
        ("unknown", "micron", "it names no unit"),
        ("micron", "unknown", "the reference names no unit"),
        ("unknown", "mm", ""),
        ("unknown", "unknown", ""),
        ("mm", "micron", ""),
    ],
)
def test_an_assumed_unit(tmp_path, ours, theirs, start):
    source = write_nifti(tmp_path / "a.nii", SHIFTED, ours)
    _, warnings = like(source, write_nifti(tmp_path / "b.nii", SHIFTED, theirs))
    assert warnings.startswith(start) and ("no unit" in warnings) == bool(start)


def test_input_spacing_names_the_unit_of_a_nifti(tmp_path):
    source = write_nifti(tmp_path / "a.nii", SHIFTED, "unknown")
    reference = write_nifti(tmp_path / "b.nii", SHIFTED, "micron")
    output, warnings = like(source, reference, "--input-spacing", "2um")
    np.testing.assert_array_equal(nib.load(output).dataobj, DATA.T)
    assert warnings == ""


def test_a_default_resolution_on_either_side(tmp_path):
    for name, dpi in (("default.tif", 72), ("real.tif", 70)):
        tifffile.imwrite(tmp_path / name, DATA[0], resolution=(dpi, dpi), resolutionunit="inch")
    default, real = tmp_path / "default.tif", tmp_path / "real.tif"
    assert "72 dpi" in like(default, real)[1]
    assert "the reference, its pixel size is that of 72 dpi" in like(real, default)[1]
    assert like(default, real, "--input-spacing", "0.3mm")[1] == like(real, real)[1] == ""


def plane(affine, unit="um", origin=None):
    spacing = (2.0, 2.0, None)
    return Image("ZYXS", (1, 6, 8, 1), DATA.dtype, 2, spacing, unit, affine, assumed_origin=origin)


AT_CORNER = corner_affine((2.0, 2.0, None))


@pytest.mark.parametrize(
    ("image", "warning"),
    [
        (plane(np.diag([2.0, 2, 1, 1]), origin="centre"), "half a voxel"),
        (plane(np.diag([2.0, 2, 1, 1])), None),
        (plane(AT_CORNER, origin="corner"), None),
        (plane(AT_CORNER, unit=None, origin="corner"), "taken to be in um"),
    ],
)
def test_like_a_tiff(image, warning):
    said = []
    index_matrix(image, plane(AT_CORNER, origin="corner"), said.append)
    assert [warning in each for each in said] == ([True] if warning else [])


def test_a_position_in_an_unknown_unit_is_kept_in_voxels():
    image = plane(from_matvec(np.diag([2.0, 2, 1]), (20, 6, 0)), unit="furlong")
    mended = with_spacing(image, (parse_length("0.5um", "--input-spacing"),))
    np.testing.assert_allclose(mended.affine[:2], [[0.5, 0, 0, 5], [0, 0.5, 0, 1.5]])
    assert mended.unit == "um"
