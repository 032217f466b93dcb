"""`warp` as a whole, against the tools' own outputs, SimpleITK and the definitions."""

import csv
import tempfile
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import reference
from files import levels, load, resampled, save
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage
from support import fail, random_array, run, succeed

from resample_cli.streaming.fields import NodeStore

sitk = pytest.importorskip("SimpleITK")
makers = pytest.importorskip("transforms.makers")


def chain(*transforms):
    return [word for each in transforms for word in ("-t", each)]


def offsets(path, values, affine=None):
    """A field of RAS offsets. `values` is [x, y, z, 3]."""
    affine = np.eye(4) if affine is None else affine
    return makers.save_nifti(path, values[:, :, :, None].astype(np.float32), affine, 1006)


def ras(path, matrices):
    return f"ras:{makers.save_matrices(path, matrices)}"


@pytest.fixture
def pair(tmp_path):
    rng = np.random.default_rng(0)
    source = makers.random_image(rng, tmp_path / "a.nii.gz", (21, 18, 15))
    return source, makers.random_image(rng, tmp_path / "like.nii", (17, 19, 14))


def test_every_tools_own_output(tmp_path, monkeypatch, samples, device):
    monkeypatch.chdir(samples / "transforms")
    with open("index.tsv") as index:  # noqa: PTH123
        cases = list(csv.reader(index, delimiter="\t"))[1:]
    assert len(cases) >= 13
    for source, like, transforms, expected, tool in cases:
        options = "--like", like, *chain(*transforms.split()), "--device", device
        command = "warp", source, *options, "--dtype", "float32", "-o", tmp_path / "a.nii"
        result, wanted = resampled(*command), nib.load(expected).get_fdata().T
        compared = np.ones(result.shape, bool)
        if tool.startswith(("elastix", "NiftyReg")):
            # They have other rules in the outer half voxel, and only there does a rim show.
            rim = np.pad(np.zeros(np.subtract(load(source).shape, 2)), 1, constant_values=1)
            save(tmp_path / "rim.nii", rim, nib.load(source).affine)
            options = *options, "--fill", 1, "-o", tmp_path / "b.nii"
            compared = resampled("warp", tmp_path / "rim.nii", *options) < 0.999
        assert compared.mean() > 0.3
        np.testing.assert_allclose(result[compared], wanted[compared], atol=1e-3, err_msg=expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_agree_with_simpleitk(tmp_path, device, seed):
    rng, rank = np.random.default_rng(seed), 2 if seed % 4 == 3 else 3
    source = makers.random_image(rng, tmp_path / "a.nii.gz", (21, 18, 15)[:rank])
    like = makers.random_image(rng, tmp_path / "like.nii", (17, 19, 14)[:rank])
    arguments, transform = makers.random_itk_files(rng, tmp_path, 1 + seed % 3, rank)
    command = "warp", source, "--like", like, *chain(*arguments), "--fill", -5, "--device", device
    images = sitk.ReadImage(source), sitk.ReadImage(like)
    expected = sitk.GetArrayFromImage(sitk.Resample(*images, transform, sitk.sitkLinear, -5))
    assert 0.05 < (expected == -5).mean() < 0.8
    np.testing.assert_allclose(whole := resampled(*command), expected, atol=2e-3)
    assert resampled(*command, "--memory", "40K").tobytes() == whole.tobytes()


@pytest.mark.parametrize("method", ["nearest", "cubic", "lanczos", "spline", "label"])
def test_each_method_under_a_field(tmp_path, device, method):
    rng = np.random.default_rng(1)
    data = rng.integers(0, 4, (30, 7, 9)).astype(np.float32)
    moves = rng.integers(-96, 96, (9, 7, 30, 3)) / 64
    command = "warp", save(tmp_path / "a.nii", data), "-t", offsets(tmp_path / "field.nii", moves)
    command += "--method", method, "--fill", 9, "--device", device
    result = resampled(*command)
    assert resampled(*command, "--memory", "20K").tobytes() == result.tobytes()
    for index in list(np.ndindex(data.shape))[::7]:
        position = index + moves[index[::-1]][::-1]
        if method == "spline" and ((position >= -0.5) & (position + 0.5 < data.shape)).all():
            (exact,) = ndimage.map_coordinates(data, position[:, None], mode="nearest")
        else:
            rule = method.replace("spline", "nearest")
            exact = reference.warp(data, from_matvec(np.eye(3), position), [1] * 3, rule, fill=9)
        assert result[index] == pytest.approx(np.ravel(exact)[0], abs=1e-4)


@pytest.mark.parametrize("order", ["m", "fm", "mf", "fmfa"])
@pytest.mark.parametrize("memory", ["60K", "1G"])
def test_a_matrix_for_each_volume(tmp_path, device, pair, order, memory):
    rng = np.random.default_rng(2)
    series = makers.random_image(rng, tmp_path / "series.nii", (21, 18, 15), volumes=5)
    motions = [makers.itk_matrix(rng, "Euler") for _ in range(5)]
    fixed = {"f": makers.itk_field(rng), "a": makers.itk_matrix(rng)}
    paths = {key: makers.save_itk(tmp_path / f"{key}.h5", each) for key, each in fixed.items()}
    paths["m"] = makers.save_itk_series(tmp_path / "motion.tfm", motions)
    options = "--like", pair[1], *chain(*map(paths.get, order)), "--memory", memory
    result = resampled("warp", series, *options, "--time", "1:", "--device", device)
    for volume, motion in zip(range(1, 5), motions[1:], strict=True):
        transform = makers.itk_chain([(fixed | {"m": motion})[key] for key in order])
        frame, like = sitk.ReadImage(series)[..., volume], sitk.ReadImage(pair[1])
        expected = sitk.GetArrayFromImage(sitk.Resample(frame, like, transform))
        np.testing.assert_allclose(result[volume - 1], expected, atol=2e-3)


def test_a_series_shares_its_points(tmp_path, monkeypatch):
    reads, read = [], NodeStore.read
    monkeypatch.setattr(NodeStore, "read", lambda *a: reads.append(a[1]) or read(*a))
    source = save(tmp_path / "a.nii", random_array((300, 10, 10, 10), "float32"))
    command = "warp", source, "-t", offsets(tmp_path / "field.nii", np.ones((10, 10, 10, 3)))
    assert "in 1 tile " not in run(*command, "--memory", "1M", "--dry-run").stderr
    result = resampled(*command, "--memory", "1M", "--device", "cpu")
    np.testing.assert_array_equal(result[:, :9, :9, :9], load(source)[:, 1:, 1:, 1:])
    assert len(reads) == 1


def test_transforms_refer_to_the_images_as_stored(tmp_path, device, pair):
    source, like = pair
    arguments, _ = makers.random_itk_files(np.random.default_rng(5), tmp_path)
    coarse = succeed("resize", like, "--spacing", 3.1)["output"]
    options = *chain(*arguments), "--device", device, "--method", "nearest"
    whole = resampled("warp", source, "--like", coarse, *options)
    part = resampled(
        "warp", source, "--like", like, "--spacing", 3.1, "--crop", "6:", ":", *options
    )
    assert 0.1 < (part != whole).mean() < 0.5 and not part[part != whole].any()


def test_without_a_reference(tmp_path):
    source = save(tmp_path / "a.nii", data := random_array((5, 6, 7), "int16"))
    shift = ras(tmp_path / "shift.txt", from_matvec(np.eye(3), (1, 0, 0)))
    result = nib.load(succeed("warp", source, "-t", shift, "--crop", "2:6", ":")["output"])
    np.testing.assert_array_equal(result.get_fdata().T[..., :3], data[..., 3:6])
    assert result.shape == (4, 6, 5) and result.affine[0, 3] == 2
    field = offsets(tmp_path / "field.nii", np.zeros((3, 3, 2, 3)), np.diag([2, 2, 2, 1]))
    np.testing.assert_array_equal(resampled("warp", source, "-t", field), data[:4:2, ::2, :6:2])


def test_positions_give_the_fill_outside_and_for_nan(tmp_path, device):
    source = save(tmp_path / "a.nii", data := random_array((3, 4, 8), "float32"))
    places = np.moveaxis(np.indices((5, 4, 3), np.float32), 0, -1)
    places[2, 1, 1] = np.nan
    field = makers.save_nifti(tmp_path / "y.nii", places, np.eye(4))
    command = "warp", source, "--like", source, "-t", f"positions:{field}", "--device", device
    expected = np.where(np.arange(8) < 5, data, 7)
    expected[1, 1, 2] = 7
    np.testing.assert_array_equal(resampled(*command, "--fill", 7), expected)
    np.testing.assert_array_equal(resampled(*command, "--fill", "edge")[..., 7], data[..., 4])


def test_modulating_by_a_matrix(tmp_path, device):
    source = save(tmp_path / "a.nii", np.full((9, 9, 9), 10, np.uint8), np.diag([2, 2, 3, 1]))
    like = save(tmp_path / "like.nii", np.zeros((4, 4, 30), np.uint8))
    matrix = ras(tmp_path / "m.txt", from_matvec(np.diag([1.5, -2, 1]), (0, 8, 0)))
    options = "--like", like, "-t", matrix, "--modulate", "--fill", 4, "--device", device
    expected = np.where(np.arange(30) * 1.5 < 17, 30, 4).astype(np.float32)
    np.testing.assert_allclose(resampled("warp", source, *options)[2, 2], expected, strict=True)
    assert "labels" in fail("warp", source, *options, "--labels", code=2)


def test_modulating_by_a_field_keeps_the_amount(tmp_path, device):
    x, y, z = np.indices((40, 36, 32))
    blob = np.exp(-((x - 20) ** 2 + (y - 18) ** 2 + (z - 16) ** 2) / 30)
    source = save(tmp_path / "a.nii", blob.T.astype(np.float32), np.diag([1, 1, 1.5, 1]))
    waves = np.stack([2 * np.sin(x / 6 + y / 9), np.cos(y / 5), 2 * np.sin(z / 7 + x / 20)], -1)
    field = offsets(tmp_path / "field.nii", waves, np.diag([1, 1, 1.5, 1]))
    command = "warp", source, "-t", field, "--method", "spline", "--device", device
    plain, modulated = resampled(*command), resampled(*command, "--modulate")
    assert abs(plain.sum() / blob.sum() - 1) > 0.05
    assert modulated.sum() == pytest.approx(blob.sum(), rel=5e-3)
    image = sitk.GetImageFromArray(waves.transpose(2, 1, 0, 3), isVector=True)
    image.SetSpacing((1, 1, 1.5))
    ratios = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(image))
    inner = np.s_[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(modulated[inner], (plain * ratios)[inner], atol=1e-5)
    assert resampled(*command, "--modulate", "--memory", "2M").tobytes() == modulated.tobytes()


def test_antialiasing_only_when_asked(tmp_path, device):
    stripes = np.broadcast_to(np.arange(24) % 2 * np.float32(8), (24, 24, 24))
    field = offsets(tmp_path / "field.nii", np.full((5, 5, 5, 3), 4), np.diag([4, 4, 4, 1]))
    command = "warp", save(tmp_path / "a.nii", stripes), "-t", field, "--device", device
    assert (resampled(*command) == 0).all()
    np.testing.assert_allclose(resampled(*command, "--antialias"), 4)


def test_values_are_treated_as_by_resize(tmp_path, device):
    data = np.full((2, 6, 7, 8), 3, np.float32)
    data[:, 3, 3, 3] = np.nan
    field = offsets(tmp_path / "field.nii", np.full((8, 7, 6, 3), 0.25))
    command = "warp", save(tmp_path / "a.nii", data), "-t", field, "--device", device
    assert "--nan ignore" in succeed(*command)["warnings"][0]
    result = resampled(*command, "--method", "spline", "--nan", "ignore", "--rescale", 0, 6)
    np.testing.assert_allclose(result, data / 6, atol=1e-6)


def test_any_format_on_either_side(tmp_path, device):
    source = save(tmp_path / "a.tif", data := random_array((6, 7, 8), "uint16"))
    shift = ras(tmp_path / "m.txt", from_matvec(np.eye(3), (0.002, 0, 0)))
    options = "--axes", "ZYX", "--input-spacing", "2um", "-t", shift, "--device", device
    (result,) = levels(succeed("warp", source, *options, "-o", tmp_path / "b.ome.zarr")["output"])
    np.testing.assert_array_equal(result, np.pad(data[..., 1:], [(0, 0), (0, 0), (0, 1)]))


def test_input_field_and_output_all_stream(tmp_path, monkeypatch):
    spills, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **how: spills.append(1) or make(**how))
    source = save(tmp_path / "a.nii", data := random_array((150, 160, 170), "int16"))
    field = offsets(tmp_path / "field.nii.gz", np.full((170, 160, 150, 3), (0, 0, -2), np.float32))
    command = "warp", source, "-t", field, "--memory", "12M", "--device", "cpu"
    tracemalloc.start()
    try:
        record = succeed(*command)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
    assert spills == [1]
    np.testing.assert_array_equal(load(record["output"])[2:], data[:-2])


def test_each_input_finds_its_own_transform(tmp_path):
    for name, step in (("a", 1), ("b", 2)):
        save(tmp_path / f"in/{name}.nii", np.arange(5, dtype=np.uint8).reshape(1, 1, 5))
        makers.save_matrices(tmp_path / f"{name}.txt", from_matvec(np.eye(3), (-step, 0, 0)))
    pattern = f"inv:ras:{tmp_path}/{{stem}}.txt"
    records = run("warp", tmp_path / "in", "-t", pattern, "--json").records
    assert [load(each["output"]).ravel().tolist() for each in records] == [
        [1, 2, 3, 4, 0],
        [2, 3, 4, 0, 0],
    ]


def test_a_dry_run_tells_the_chain_in_its_order(tmp_path, pair):
    field = offsets(tmp_path / "field.nii", np.zeros((3, 3, 3, 3)))
    matrix = ras(tmp_path / "m.txt", np.eye(4))
    lines = run("warp", pair[0], *chain(field, f"inv:{matrix}"), "--dry-run").stderr.splitlines()
    assert lines[1].startswith(f"  1. {field}") and lines[2].startswith(f"  2. inv:{matrix}")
    assert "--transform" in fail("warp", pair[0], code=2)
    assert f"--transform {tmp_path}/gone.mat" in fail(
        "warp", pair[0], "-t", tmp_path / "gone.mat", code=2
    )


def test_gradients_turn_with_each_volumes_matrix(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((2, 4, 4, 4), np.uint8), np.diag([-2, 2, 2, 1]))
    np.savetxt(tmp_path / "a.bvec", [[0, 0], [1, 1], [0, 0]])
    pulls = [from_matvec(euler2mat(x=angle) * 1.2) for angle in (np.pi / 2, 0.3)]
    succeed("warp", source, "-t", ras(tmp_path / "m.txt", pulls), "--sidecars")
    expected = [[0, 0], [0, np.cos(0.3)], [-1, -np.sin(0.3)]]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "a_warp.bvec"), expected, atol=1e-9)

    field = offsets(tmp_path / "field.nii", np.zeros((3, 3, 3, 3)))
    record = succeed("warp", source, "-t", field, "--sidecars", "-o", tmp_path / "b.nii")
    assert "a.bvec is left out" in record["warnings"][0] and not (tmp_path / "b.bvec").exists()
