"""Where the voxels stand: pixdim, the qform and the sform."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from formats.nifti_support import (
    affine,
    grid_matrix,
    ramp,
    resampled,
    save,
    stored_header,
    voxels,
)
from hypothesis import given
from hypothesis import strategies as st
from support import fail

FORMS = [
    "qform_code",
    "sform_code",
    "quatern_b",
    "quatern_c",
    "quatern_d",
    "qoffset_x",
    "qoffset_y",
    "qoffset_z",
    "srow_x",
    "srow_y",
    "srow_z",
]
OBLIQUE = affine((0.7, 0.9, -2.5), (-90.3, 17.1, 60), (0.3, -0.2, 0.1))


def geometry_bits(path):
    header = stored_header(path)
    return [header[name].tolist() for name in FORMS], header["pixdim"][:4].tolist()


def triples(strategy):
    return st.tuples(strategy, strategy, strategy)


def test_halving_an_identity_grid(tmp_path):
    output, _ = resampled("resize", save(tmp_path / "a.nii"), "--scale", 0.5)
    header = nib.load(output).header
    assert header.get_zooms() == (2, 2, 2)
    for form in (header.get_qform(), header.get_sform()):
        assert np.array_equal(form, affine((2, 2, 2), (0.5, 0.5, 0.5)))


def test_each_form_keeps_its_code_and_origin(tmp_path):
    forms = {"qform": affine(origin=(1, 2, 3)), "sform": affine(origin=(-10, -20, -30))}
    output, _ = resampled("up3d", save(tmp_path / "a.nii", **forms, sform_code=4), "--scale", 2)
    header = nib.load(output).header
    assert (header["qform_code"], header["sform_code"]) == (1, 4)
    assert header.get_qform()[:3, 3].tolist() == [0.75, 1.75, 2.75]
    assert header.get_sform()[:3, 3].tolist() == [-10.25, -20.25, -30.25]


@given(
    sizes=triples(st.floats(0.01, 9)),
    origin=triples(st.floats(-300, 300)),
    angles=triples(st.sampled_from([0, np.pi, np.pi / 2]) | st.floats(-3, 3)),
    flip=st.sampled_from([1, -1]),
    shear=st.sampled_from([0, 0.3]),
    codes=st.sampled_from([(1, 1), (0, 2), (1, 0), (2, 4)]),
    kind=st.sampled_from([nib.Nifti1Header, nib.Nifti2Header]),
    order=st.sampled_from("<>"),
    size=triples(st.integers(1, 9)),
)
def test_both_forms_follow_any_grid(
    tmp_path, sizes, origin, angles, flip, shear, codes, kind, order, size
):
    qform = affine(np.multiply(sizes, (1, 1, flip)), origin, angles)
    sform = qform @ [[1, 0, shear, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    fields = {"qform_code": codes[0], "sform_code": codes[1], "kind": kind, "order": order}
    source = save(tmp_path / "a.nii", ramp(3, 4, 5), sform=sform, qform=qform, **fields)
    output, _ = resampled("resize", source, "--size", *size)
    old, new = stored_header(source), stored_header(output)
    steps = np.divide((3, 4, 5), size)
    assert type(new) is kind
    assert np.allclose(new.get_zooms(), old.get_zooms() * steps, rtol=1e-6, atol=0)
    for name in FORMS[:5]:
        assert new[name] == old[name]
    for code, form in zip(codes, (kind.get_qform, kind.get_sform), strict=True):
        if code:
            assert np.allclose(form(new), form(old) @ grid_matrix(steps), rtol=1e-6, atol=1e-5)


def test_a_round_spacing_is_stored_exactly(tmp_path):
    grid = affine((-0.7, 0.9765625, 0.8), (5, 6, 7))
    source = save(tmp_path / "a.nii", ramp(10, 10, 10), sform=grid, qform=grid)
    header = stored_header(resampled("resize", source, "--spacing", 1)[0])
    assert header.get_zooms() == (1, 1, 1)
    assert np.array_equal(header.get_sform()[:3, :3], np.diag([-1, 1, 1]))


@pytest.mark.parametrize("size", [(12, 12, 12), (18, 18, 18), (3, 2, 4), (7, 11, 13)])
@pytest.mark.parametrize("origin", [(0, 0, 0), (-90.3, 127.9, -0.1), (-97.65432, 111.11117, 41.7)])
def test_there_and_back_restores_the_header(tmp_path, size, origin):
    grid = affine((0.7, -0.9, 2.5), origin)
    source = save(tmp_path / "a.nii", ramp(6, 6, 6), sform=grid, qform=grid)
    there, _ = resampled("resize", source, "--size", *size, name="there.nii")
    back, _ = resampled("resize", there, "--size", 6, 6, 6)
    assert geometry_bits(back) == geometry_bits(source)


def test_an_unchanged_axis_keeps_its_bits(tmp_path):
    source = save(tmp_path / "a.nii", sform=OBLIQUE, qform=OBLIQUE)
    old, new = stored_header(source), stored_header(resampled("up3d", source, "--scale", 3, 3)[0])
    assert new["pixdim"][3] == old["pixdim"][3]
    assert np.array_equal(new.get_sform()[:, 2], old.get_sform()[:, 2])


def test_no_form_stays_no_form(tmp_path):
    source = save(tmp_path / "a.nii", qform_code=0, sform_code=0)
    output, warnings = resampled("up3d", source, "--scale", 2)
    header = stored_header(output)
    assert (header["qform_code"], header["sform_code"]) == (0, 0)
    assert header.get_zooms() == (0.5, 0.5, 0.5)
    assert "neither a qform nor an sform" in warnings


@pytest.mark.parametrize(
    ("pixdim", "warning"), [(1, "going by the sform"), (0, "no voxel size"), (-2, "no voxel size")]
)
def test_the_sform_outranks_a_wrong_pixdim(tmp_path, pixdim, warning):
    source = save(
        tmp_path / "a.nii", sform=affine((2, 2, 2)), pixdim=[1, *[pixdim] * 3, 1, 1, 1, 1]
    )
    output, warnings = resampled("resize", source, "--spacing", 1)
    assert nib.load(output).shape == (8, 8, 8)
    assert np.array_equal(nib.load(output).affine, affine(origin=(-0.5, -0.5, -0.5)))
    assert warning in warnings


def test_no_voxel_size_at_all_points_to_input_spacing(tmp_path):
    source = save(tmp_path / "a.nii", qform_code=0, sform_code=0, pixdim=[0] * 8)
    assert "--input-spacing" in fail("resize", source, "--spacing", 1)


@pytest.mark.parametrize("row", [[0, 0, 0, 0], [np.nan, 0, 0, 0]])
def test_a_useless_sform_gives_way_to_the_qform(tmp_path, row):
    source = save(tmp_path / "a.nii", sform=OBLIQUE, qform=OBLIQUE, srow_x=row)
    output, warnings = resampled("up3d", source, "--scale", 2)
    assert np.allclose(nib.load(output).affine, OBLIQUE @ grid_matrix([0.5] * 3), atol=1e-5)
    assert "sform" in warnings


@pytest.mark.parametrize("handedness", [1, -1])
@pytest.mark.parametrize(
    ("options", "matrix"),
    [
        ("convert --crop-or-pad 4 5 3", affine(origin=(0, 0, -1))),
        ("convert --orient X,Z,Y", np.eye(4)[[0, 2, 1, 3]]),
        ("resize --size 4 5 2", grid_matrix([1, 1, 0.5])),
    ],
)
def test_a_plane_whose_sform_has_no_third_column_can_gain_slices(
    tmp_path, options, matrix, handedness
):
    true = affine((2, 3, 5 * handedness), (1, 2, 3), (0.3, -0.2, 0.1))
    source = save(tmp_path / "a.nii", ramp(4, 5, 1), sform=true * [1, 1, 0, 1], qform=true)
    command, *rest = options.split()
    output, warnings = resampled(command, source, *rest)
    header = stored_header(output)
    for form in (header.get_sform(), header.get_qform()):
        assert np.allclose(form, true @ matrix, atol=1e-5)
    assert warnings == ""


def test_a_plane_that_stays_one_keeps_its_blank_third_column(tmp_path):
    source = save(tmp_path / "a.nii", ramp(4, 5), sform=affine((2, 3, 5)), srow_z=[0, 0, 0, 7])
    assert geometry_bits(resampled("convert", source)[0]) == geometry_bits(source)


@pytest.mark.parametrize(
    ("given", "sizes"),
    [(["3"], (3, 3, 3)), (["3", "500um"], (3, 0.5, 2.5)), (["1", "2", "0.4cm"], (1, 2, 4))],
)
def test_input_spacing_reaches_both_forms(tmp_path, given, sizes):
    source = save(tmp_path / "a.nii", sform=OBLIQUE, qform=OBLIQUE)
    output, _ = resampled("up3d", source, "--scale", 2, "--input-spacing", *given)
    header = stored_header(output)
    true = affine(np.multiply(sizes, (1, 1, -1)), OBLIQUE[:3, 3], (0.3, -0.2, 0.1))
    assert np.allclose(header.get_zooms(), np.divide(sizes, 2))
    for form in (header.get_qform(), header.get_sform()):
        assert np.allclose(form, true @ grid_matrix([0.5] * 3), atol=1e-5)


@pytest.mark.parametrize("kind", [nib.Nifti1Header, nib.Nifti2Header])
def test_like_copies_geometry_and_nothing_else(tmp_path, kind):
    fields = {"sform": OBLIQUE, "qform": affine((0.7, 0.9, 2.5)), "sform_code": 4, "xyzt_units": 2}
    reference = save(tmp_path / "ref.nii", ramp(3, 4, 5), kind=kind, order=">", **fields)
    source = save(tmp_path / "a.nii", ramp(4, 4, 4, 2), xyzt_units=16, pixdim=[1] * 4 + [800] * 4)
    output, _ = resampled("resize", source, "--like", reference)
    header = stored_header(output)
    assert geometry_bits(output) == geometry_bits(reference)
    assert header.get_data_shape() == (3, 4, 5, 2)
    assert (header["pixdim"][4], header.get_xyzt_units()) == (800, ("mm", "msec"))


@pytest.mark.parametrize(("z_direction", "slice_code"), [(1, 3), (-1, 0)])
def test_dim_info_follows_the_axes(tmp_path, z_direction, slice_code):
    data = ramp(3, 4, 5)
    source = save(tmp_path / "a.nii", data, dim_info=1 | 2 << 2 | 3 << 4, slice_code=3)
    turned = [[0, 1, 0, 0], [0, 0, 1, 0], [z_direction, 0, 0, 2 - 2 * z_direction], [0, 0, 0, 1]]
    reference = save(tmp_path / "ref.nii", ramp(5, 3, 4), sform=np.array(turned))
    output, _ = resampled("resize", source, "--like", reference)
    assert np.array_equal(voxels(output), data.transpose(2, 0, 1)[::z_direction])
    assert stored_header(output).get_dim_info() == (1, 2, 0)
    assert stored_header(output)["slice_code"] == slice_code


@pytest.mark.parametrize(("axes", "interval", "start"), [("CTZYX", 14, 7), ("TCZYX", 7, 0)])
def test_pixdim_follows_picked_frames_only_along_their_axis(tmp_path, axes, interval, start):
    source = save(tmp_path / "a.nii", ramp(2, 2, 2, 6, 6), pixdim=[1, 1, 1, 1, 7, 1, 1, 1])
    header = stored_header(resampled("convert", source, "--axes", axes, "--time", "1::2")[0])
    assert (header["pixdim"][4], header["toffset"]) == (interval, start)


def test_a_long_axis_makes_nifti2(tmp_path):
    # In float32 this half turn's quaternion is a little over unit length.
    half_turn = {"quatern_b": 0.6, "quatern_c": 0.8, "quatern_d": 0}
    data = ramp(20000, 2, 2, dtype="int32")
    fields = {"extensions": [(6, b"note")], "descrip": b"kept", "order": ">", **half_turn}
    source = save(tmp_path / "a.nii", data, qform=np.eye(4), **fields)
    output, warnings = resampled("up3d", source, "--scale", 2, 1, 1)
    image = nib.load(output)
    assert isinstance(image, nib.Nifti2Image) and "NIfTI-2" in warnings
    assert np.array_equal(voxels(output), data.repeat(2, 0))
    assert np.allclose(image.affine, nib.load(source).affine @ grid_matrix([0.5, 1, 1]), atol=1e-6)
    assert (image.header["descrip"], image.header.extensions[0].content) == (b"kept", b"note")


def test_simpleitk_overlays_the_output(tmp_path):
    source = save(tmp_path / "a.nii.gz", sform=OBLIQUE, qform=OBLIQUE)
    output, _ = resampled("resize", source, "--size", 8, 3, 5, name="out.nii.gz")
    old, new = sitk.ReadImage(source), sitk.ReadImage(output)
    for edge in (0, 1):
        corners = [
            image.TransformContinuousIndexToPhysicalPoint([n * edge - 0.5 for n in image.GetSize()])
            for image in (old, new)
        ]
        assert np.allclose(*corners, atol=1e-4)
