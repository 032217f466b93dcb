import gzip
import struct
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile
from files import OBLIQUE, save
from formats.volume_support import assert_same, convert, mrc_load, read
from support import fail, random_array, succeed

DATA = random_array((4, 6, 8), "float32")
IMOD_STAMP = 1146047817


def write(path, data=DATA, imod_flags=None, voxels=None, **fields):
    with mrcfile.new(path, data, overwrite=True) as file:
        file.voxel_size = (1.06, 2, 3)
        for name, value in fields.items():
            file.header[name] = value
    content = bytearray(path.read_bytes())
    if imod_flags is not None:
        content[152:160] = struct.pack("<2i", IMOD_STAMP, imod_flags)
    path.write_bytes(content if voxels is None else content[:1024] + voxels)
    return path


def voxel_size(header):
    return [header.cella[axis] / header[f"m{axis}"] for axis in "xyz"]


def test_binning_a_tomogram(tmp_path):
    source = write(tmp_path / "a.mrc", origin=(10, 20, -30))
    record = succeed("resize", source, "--scale", "1/2", "--method", "area")
    data, header = mrc_load(record["output"])
    np.testing.assert_allclose(data, DATA.reshape(2, 2, 3, 2, 4, 2).mean((1, 3, 5)), atol=1e-6)
    assert (record["spacing"], record["warnings"]) == ([2.12, 4, 6], [])
    assert voxel_size(header) == pytest.approx([2.12, 4, 6])
    assert header.origin.item() == pytest.approx((10.53, 21, -28.5))
    stated = [header.dmin, header.dmax, header.dmean, header.rms]
    assert stated == pytest.approx([data.min(), data.max(), data.mean(), data.std()], abs=1e-6)
    assert header.label[0] == mrc_load(source)[1].label[0] and header.ispg == 1


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "float16", "float32", ">i2", ">f4"])
def test_modes_are_kept(tmp_path, dtype):
    data = random_array((4, 6, 8), np.dtype(dtype).name)
    output = tmp_path / "b.rec"
    assert convert(write(tmp_path / "a.mrc", data.astype(dtype)), output) == ""
    assert_same(mrc_load(output)[0], data)
    assert voxel_size(mrc_load(output)[1]) == pytest.approx([1.06, 2, 3])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1000.1, 0, 1e30])
@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")
def test_awkward_values_pass_the_validator(tmp_path, value):
    data = np.full((30, 31, 33), value, "float32")
    convert(save(tmp_path / "a.nii", data), output := tmp_path / "b.mrc")
    assert_same(mrc_load(output)[0], data)


def test_statistics_do_not_depend_on_the_budget(tmp_path):
    data = random_array((9, 300, 301), "float32")
    source = write(tmp_path / "a.mrc", data - data.mean())
    convert(source, small := tmp_path / "b.mrc", "--memory", "1M")
    convert(source, large := tmp_path / "c.mrc")
    assert small.read_bytes() == large.read_bytes()
    assert mrc_load(small)[1].rms == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("flags", "dtype"), [(None, "int8"), (0, "uint8"), (1, "int8")])
def test_bytes_are_signed_unless_imod_says_otherwise(tmp_path, flags, dtype):
    data = random_array((4, 6, 8), "int8")
    source = write(tmp_path / "a.mrc", data, flags)
    assert_same(read(source)[1], data.view(dtype))
    convert(source, output := tmp_path / "b.mrc")
    np.testing.assert_array_equal(mrc_load(output)[0], data.view(dtype))
    np.testing.assert_array_equal(read(output)[1], data.view(dtype))


@pytest.mark.parametrize(("flags", "sign"), [(None, 1), (0, -1), (4, 1)])
def test_imod_s_older_origin_is_the_opposite(tmp_path, flags, sign):
    source = write(tmp_path / "a.mrc", DATA, flags, origin=(1, 2, 3), nxstart=9)
    convert(source, output := tmp_path / "b.mrc")
    expected = (sign, 2 * sign, 3 * sign)
    assert tuple(read(source)[0].affine[:3, 3]) == tuple(read(output)[0].affine[:3, 3]) == expected
    assert mrc_load(output)[1].origin.item() == expected


def test_modes_that_numpy_has_no_type_for(tmp_path):
    pairs = random_array((4, 6, 8, 2), "int16")
    source = write(tmp_path / "a.mrc", voxels=pairs.tobytes(), mode=3)
    assert_same(read(source)[1], (pairs[..., 0] + 1j * pairs[..., 1]).astype("complex64"))
    source = write(tmp_path / "a.mrc", voxels=b"\x21\x0f\x43\x05", mode=101, nx=3, ny=2, nz=1)
    assert read(source)[1].tolist() == [[1, 2, 15], [3, 4, 5]]


def test_colours_stay_colours(tmp_path):
    data = random_array((4, 6, 8, 3), "uint8")
    convert(write(tmp_path / "a.mrc", voxels=data.tobytes(), mode=16), copy := tmp_path / "b.mrc")
    convert(copy, output := tmp_path / "c.tif")
    assert_same(tifffile.imread(output), data)


def test_gzip_and_old_headers(tmp_path):
    plain = write(tmp_path / "a.map", DATA.astype(">f4"), map=b"", machst=0, origin=(5, 5, 5))
    (source := tmp_path / "b.map.gz").write_bytes(gzip.compress(plain.read_bytes()))
    output = Path(succeed("convert", source)["output"])
    data, header = mrc_load(output)
    assert_same(data, DATA)
    assert output.suffix == ".map" and header.origin.item() == (0, 0, 0)


def test_starts_are_in_the_stored_order_and_the_cell_in_the_world_s(tmp_path):
    cell = {"mx": 10, "my": 20, "mz": 30, "cella": (10, 40, 90), "mapc": 3, "mapr": 1, "maps": 2}
    source = write(tmp_path / "a.map", nxstart=1, nystart=-2, nzstart=5, **cell)
    expected = [[0, 1, 0, -2], [0, 0, 2, 10], [3, 0, 0, 3], [0, 0, 0, 1]]
    assert read(source)[0].affine.tolist() == expected
    output = tmp_path / "b.map"
    assert convert(source, output, "--crop", "2:", ":") == ""
    _, header = mrc_load(output)
    assert (header.mapc, header.mapr, header.maps, header.nystart) == (3, 1, 2, 0)
    assert voxel_size(header) == [1, 2, 3] and header.origin.item() == (-2, 10, 9)
    # A reference in the world's own order undoes the permutation.
    reference = write(
        tmp_path / "c.mrc", np.zeros((8, 4, 6), "int8"), cella=(6, 8, 24), origin=(-2, 10, 3)
    )
    placed = succeed("resize", source, "--like", reference)["output"]
    assert_same(mrc_load(placed)[0], DATA.transpose(2, 0, 1))


def test_a_crystal_keeps_its_angles_and_loses_its_symmetry_on_a_new_grid(samples, tmp_path):
    source, output = samples / "mrc/EMD-3001.map", tmp_path / "b.map"
    assert "extended header" in convert(source, output)
    assert mrc_load(output)[1].ispg == 4
    assert "space group" in " ".join(
        succeed("up3d", source, "--scale", 2, "-o", output, "--force")["warnings"]
    )
    _, header = mrc_load(output)
    assert header.ispg == 1 and header.cellb.item() == pytest.approx((90, 94.326, 90))
    halving = np.array([[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25], [0, 0, 0, 1]])
    np.testing.assert_allclose(read(output)[0].affine, read(source)[0].affine @ halving, atol=1e-5)


def test_a_triclinic_cell_has_its_angles(tmp_path):
    steps = read(write(tmp_path / "a.map", cellb=(70, 100, 120)))[0].affine[:3, :3]
    a, b, c = (steps / [1.06, 2, 3]).T
    assert np.degrees(np.arccos([b @ c, a @ c, a @ b])) == pytest.approx([70, 100, 120])
    assert a.tolist() == [1, 0, 0] and b[2] == 0 and c[2] > 0


def test_a_flip_or_a_tilt_is_named(tmp_path):
    assert "flipped or rotated" in convert(
        save(tmp_path / "a.nii", DATA, OBLIQUE), output := tmp_path / "b.mrc"
    )
    assert voxel_size(mrc_load(output)[1]) == pytest.approx([7e6, 9e6, 25e6])


def test_an_empty_cell_is_not_calibrated(tmp_path):
    source = write(tmp_path / "a.mrc", cella=(0, 0, 0))
    assert "--input-spacing" in fail("resize", source, "--spacing", 2)
    assert mrc_load(succeed("up3d", source, "--scale", 2)["output"])[1].cella.item() == (0, 0, 0)
    output = tmp_path / "b.mrc"
    assert convert(source, output, "--input-spacing", "1.5") == ""
    _, header = mrc_load(output)
    assert voxel_size(header) == [1.5] * 3 and header.origin.item() == (0, 0, 0)


@pytest.mark.parametrize(
    ("name", "fields", "warns"),
    [("a.mrcs", {}, False), ("a.mrc", {"ispg": 0, "mz": 1}, False), ("a.mrc", {"ispg": 0}, True)],
)
def test_images_of_a_stack_are_never_mixed(tmp_path, name, fields, warns):
    source = write(tmp_path / name, **fields)
    record = succeed("resize", source, "--scale", "1/2", "--method", "area")
    data, header = mrc_load(record["output"])
    np.testing.assert_allclose(data, DATA.reshape(4, 3, 2, 4, 2).mean((2, 4)), atol=1e-6)
    assert (header.ispg, header.mz) == (0, 1) and bool(record["warnings"]) == warns
    output = tmp_path / "b.mrc"
    succeed("resize", source, "--scale", "1/2", "--axes", "ZYX", "-o", output)
    assert mrc_load(output)[0].shape == (2, 3, 4) and mrc_load(output)[1].ispg == 1


def test_stacks_of_volumes(tmp_path):
    data = DATA.reshape(2, 2, 6, 8)
    source = write(tmp_path / "a.mrc", data)
    output = succeed("up3d", source, "--scale", 2)["output"]
    assert_same(mrc_load(output)[0], data.repeat(2, 1).repeat(2, 2).repeat(2, 3))
    assert voxel_size(mrc_load(output)[1]) == pytest.approx([0.53, 1, 1.5])
    convert(write(source), output, "--axes", "T2ZYX", "--time", 1)
    assert_same(mrc_load(output)[0], data[1])
    assert "4 sections" in fail("convert", source, "--axes", "T3ZYX")
    assert "no whole volumes" in fail("convert", write(source, ispg=401, mz=3))


def test_slices_written_as_a_stack(tmp_path):
    assert "separate images" in convert(write(tmp_path / "a.mrc"), output := tmp_path / "b.mrcs")
    assert mrc_load(output)[1].ispg == 0


def test_an_extended_header_is_passed_over(tmp_path):
    with mrcfile.open(source := write(tmp_path / "a.mrc"), "r+") as file:
        file.set_extended_header(np.full(37, 255, "uint8"))
    output = tmp_path / "b.mrc"
    assert "extended header" in convert(source, output)
    assert_same(mrc_load(output)[0], DATA)
