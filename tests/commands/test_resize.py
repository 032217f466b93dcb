import nibabel as nib
import numpy as np
import pytest
import reference
from files import load, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from support import fail, random_array, succeed

SMOOTH = ["linear", "cubic", "lanczos", "spline", "area"]
triples = st.tuples(*[st.integers(1, 14)] * 3)


@given(
    shape=triples,
    size=triples,
    methods=st.tuples(*[st.sampled_from(["nearest", *SMOOTH])] * 3),
    align=st.sampled_from(["center", "origin", "corners"]),
    antialias=st.booleans(),
    dtype=st.sampled_from(["uint8", "int16", "int32", "float32", "float64"]),
)
def test_follows_the_definition(
    tmp_path_factory, device, shape, size, methods, align, antialias, dtype
):
    data = random_array((2, *shape), dtype)
    result = resampled(
        *("resize", save(tmp_path_factory.mktemp("any") / "a.nii", data), "--size", *size),
        *("--method", *methods, "--align", align, "--device", device),
        *["--no-antialias"] * (not antialias),
    )
    exact = reference.resize(data, size[::-1], methods[::-1], align, antialias)
    reference.assert_rounds_to(result, exact, scale=2 * np.abs(data.astype(float)).max())


@given(
    grid=st.one_of(
        st.tuples(st.just("--scale"), *[st.sampled_from([0.55, 0.8, 1, 1.37, 2])] * 3),
        st.tuples(st.just("--size"), *[st.integers(11, 40)] * 3),
        st.tuples(st.just("--spacing"), st.sampled_from(["iso", 0.6, "1mm", "1300um"])),
    ),
    align=st.sampled_from(["center", "origin", "corners"]),
    method=st.sampled_from(["linear", "cubic"]),
)
def test_a_ramp_in_the_world_stays_that_ramp(tmp_path_factory, grid, align, method):
    affine = nib.affines.from_matvec(
        nib.eulerangles.euler2mat(0.3, -0.2, 0.5) * (-0.7, 0.9, 2.5), (10, -20, 30)
    )

    def ramp(affine, shape):
        indices = np.indices(shape)[::-1].transpose(1, 2, 3, 0)
        return nib.affines.apply_affine(affine, indices) @ (1, 2, -3)

    source = save(tmp_path_factory.mktemp("any") / "a.nii", ramp(affine, (20, 21, 22)), affine)
    options = ["--align", align] * (grid[0] != "--spacing")
    output = succeed("resize", source, *grid, *options, "--method", method, "--no-antialias")
    result = load(output["output"])
    inner = tuple(slice(n // 5, n - n // 5) for n in result.shape)
    expected = ramp(nib.load(output["output"]).affine, result.shape)
    np.testing.assert_allclose(result[inner], expected[inner], atol=1e-3)


def test_halving_gives_2_mm_voxels_from_half_a_voxel_in(tmp_path):
    record = succeed("resize", save(tmp_path / "a.nii", np.ones((4, 4, 4))), "--scale", "1/2")
    expected = nib.affines.from_matvec(2 * np.eye(3), (0.5, 0.5, 0.5))
    assert (nib.load(record["output"]).affine == expected).all()


def test_spacing_is_exact_and_keeps_the_middle(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((7, 9, 8), np.uint8), np.diag([0.8, 0.8, 2.5, 1]))
    for spacing, shape, voxel in [
        (["1.6"], [4, 5, 11], [1.6] * 3),
        (["iso"], [8, 9, 22], [0.8] * 3),
        (["400um", "0.1cm"], [16, 7, 7], [0.4, 1, 2.5]),
    ]:
        record = succeed("resize", source, "--spacing", *spacing, "--force")
        assert (record["shape"], record["spacing"], record["unit"]) == (shape, voxel, "mm")
        middle = nib.load(record["output"]).affine @ (*(np.array(shape) - 1) / 2, 1)
        np.testing.assert_allclose(middle[:3], (3.5 * 0.8, 4 * 0.8, 3 * 2.5), atol=1e-5)


def test_a_size_given_as_a_spacing(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4)))
    assert "--size" in fail("resize", source, "--spacing", 256, 256, 150)


def test_spacing_needs_a_calibration(tmp_path):
    source = save(tmp_path / "a.tif", np.ones((5, 4, 6), np.uint8))
    assert "--input-spacing" in fail("resize", source, "--spacing", "1um")
    record = succeed("resize", source, "--spacing", "1um", "--input-spacing", "500nm,500nm,2um")
    assert record["shape"] == [3, 2, 10]


def test_cubic_saturates_at_a_step(tmp_path, device):
    source = save(tmp_path / "a.tif", np.array([[0] * 4 + [65535] * 4], np.uint16))
    result = resampled("resize", source, "--scale", 2, "--method", "cubic", "--device", device)
    assert result[0, 5:11].tolist() == [0, 0, 13312, 52223, 65535, 65535]


def test_a_nan_reaches_only_its_taps(tmp_path, device):
    source = save(tmp_path / "a.tif", np.where(np.arange(8) == 3, np.nan, 1)[None])
    result = resampled("resize", source, "--scale", 3, "--device", device)
    assert np.flatnonzero(np.isnan(result)).tolist() == [8, 9, 10, 11, 12]
    assert (
        "NaN"
        in succeed("resize", source, "--scale", 3, "--method=spline", "--force")["warnings"][0]
    )


@pytest.mark.parametrize("method", SMOOTH)
def test_a_constant_stays_constant_to_the_last_row(tmp_path, device, method):
    source = save(tmp_path / "a.tif", np.full((72, 110), 1000, np.uint16))
    result = resampled("resize", source, "--size", 51, 40, "--method", method, "--device", device)
    assert result.shape == (40, 51) and (result == 1000).all()
