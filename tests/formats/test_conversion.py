"""What holds between any two formats."""

import itertools

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.nifti_support import affine, ramp, resampled, save, voxels
from support import random_array

EXTENSIONS = [".nii.gz", ".tif", ".ome.tif", ".ome.zarr"]


def converted(source, name, *options):
    if name.endswith(".zarr"):
        pytest.importorskip("zarr")
    return resampled("up3d", source, "--scale", 1, *options, name=name)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(EXTENSIONS, repeat=2)))
def test_axes_voxel_size_and_time_survive_any_chain(tmp_path, first, second):
    data = random_array((70, 60, 20, 2, 3), "uint16")
    sizes = (0.5, 0.25, 2)
    fields = {"pixdim": [1, *sizes, 800, 1, 1, 1], "xyzt_units": 3 | 16}
    path = save(tmp_path / "a.nii", data, sform=affine(sizes), **fields)
    for name in (f"b{first}", f"c{second}", "d.nii"):
        path, _ = converted(path, name, "--memory", "1M")
    header = nib.load(path).header
    assert np.array_equal(voxels(path), data)
    assert header.get_xyzt_units()[0] == "micron"
    seconds = header["pixdim"][4] * {"sec": 1, "msec": 1e-3}[header.get_xyzt_units()[1]]
    assert (*header.get_zooms()[:3], seconds) == pytest.approx((*sizes, 0.8))


PLANE = ramp(5, 6, dtype="uint8")
TIFF_ONLY = {
    "palette": {"colormap": random_array((3, 256), "uint16")},
    "zero is white": {"photometric": "miniswhite"},
    "CMYK": {"data": np.dstack([PLANE] * 4), "photometric": "separated"},
    "ICC profile": {"iccprofile": b"profile"},
    "orientation": {"extratags": [(274, "H", 1, 6)]},
    "georeferencing": {"extratags": [(34735, "H", 4, (1, 1, 0, 0))]},
    "copyright": {"extratags": [(33432, "s", 0, "ours")]},
    "description": {"metadata": {"stain": "DAPI"}},
    "display ranges": {"imagej": True, "metadata": {"Ranges": (1.0, 9.0)}},
    "OME metadata": {"ome": True, "metadata": {"AcquisitionDate": "2020-01-02T03:04:05"}},
}


@pytest.mark.parametrize("extension", [".nii", ".ome.zarr"])
@pytest.mark.parametrize("lost", TIFF_ONLY)
def test_what_only_tiff_holds_is_named(tmp_path, lost, extension):
    tifffile.imwrite(tmp_path / "a.tif", **{"data": PLANE} | TIFF_ONLY[lost])
    assert lost in converted(tmp_path / "a.tif", f"b{extension}")[1]
    assert not converted(tmp_path / "a.tif", "b.tif")[1]


@pytest.mark.parametrize("how", [{}, {"imagej": True}, {"ome": True}], ids=str)
def test_a_bare_tiff_loses_nothing(tmp_path, how):
    tifffile.imwrite(tmp_path / "a.tif", PLANE, **how)
    assert not converted(tmp_path / "a.tif", "b.nii", "--input-spacing", "1um")[1]


@pytest.mark.parametrize(
    ("lost", "fields"),
    [
        ("description", {"descrip": b"T1"}),
        ("extensions", {"extensions": [(6, b"note")]}),
        ("intent", {"intent_code": 3}),
        ("labels", {"intent_code": 1002}),
    ],
)
def test_what_only_nifti_holds_is_named(tmp_path, lost, fields):
    assert lost in converted(save(tmp_path / "a.nii", **fields), "b.tif")[1]
