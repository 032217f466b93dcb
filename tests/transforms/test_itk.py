"""ITK's and elastix's files give the positions that SimpleITK computes."""

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from transforms import makers
from transforms.evaluate import all_indices, chain_of, everywhere, moved, positions, read
from transforms.makers import LPS, itk_chain, itk_field, itk_matrix, itk_spline, save_itk

from resample_cli.core.errors import ResampleError

CLASSES = [(kind, rank) for rank, kinds in makers.MATRIX_CLASSES.items() for kind in kinds]


def check(arguments, transform, images, volume=0, **options):
    chain = chain_of(arguments, *images, **options)
    wanted = makers.itk_positions(transform, *images)
    np.testing.assert_allclose(everywhere(chain, volume), wanted, atol=2e-5)
    return chain


@pytest.mark.parametrize("kind, rank", CLASSES)
def test_every_class_in_every_file(rng, tmp_path, pair, kind, rank):
    images, transform = pair(rank), itk_matrix(rng, kind, rank)
    forth = everywhere(chain_of([save_itk(tmp_path / "t.tfm", transform)], *images))
    for name in ("t.txt", "t.mat", "t.h5"):
        check([save_itk(tmp_path / name, transform)], transform, images)
    back = chain_of([f"inv:{tmp_path / 't.mat'}"], *images[::-1])
    np.testing.assert_allclose(
        positions(back.links, forth), all_indices(forth.shape[:3]), atol=1e-9
    )


@pytest.mark.parametrize(
    "kind, rank, name",
    [("Euler", 2, "Rigid2DTransform"), ("Affine", 3, "MatrixOffsetTransformBase")],
)
def test_other_names_of_classes(rng, tmp_path, pair, kind, rank, name):
    transform = itk_matrix(rng, kind, rank)
    path = save_itk(tmp_path / "t.txt", transform)
    path.write_text(path.read_text().replace(f"{transform.GetName()}_double", f"{name}_float"))
    check([path], sitk.ReadTransform(str(path)), pair(rank))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(
    "name", ["f.nii", "f.nii.gz", "f.hdr", "f.nrrd", "f.mha", "f.h5", "f.txt", "f.mat"]
)
def test_a_tilted_field_that_ends_inside(rng, tmp_path, pair, rank, name):
    images, field = pair(rank), itk_field(rng, (7, 6, 5)[:rank])
    if name == "f.txt":
        field.SetSmoothingGaussianOnUpdate()  # This gives its class another name.
    chain = check([save_itk(tmp_path / name, field)], field, images)
    unmoved = makers.itk_positions(sitk.TranslationTransform(rank), *images)
    assert 0.1 < np.isclose(everywhere(chain), unmoved, atol=1e-4).all(axis=-1).mean() < 0.9
    grid = chain_of([tmp_path / name], images[0]).reference
    assert grid.spatial_shape == [7, 6, 5][:rank]
    origin = (LPS @ grid.affine)[:rank, 3]
    np.testing.assert_allclose(origin, field.GetDisplacementField().GetOrigin(), atol=1e-5)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("degree, name", [(1, "s.txt"), (2, "s.mat"), (3, "s.h5")])
def test_splines(rng, tmp_path, pair, rank, degree, name):
    images, spline = pair(rank), itk_spline(rng, (8, 7, 6)[:rank], 45, degree)
    check([save_itk(tmp_path / name, spline)], spline, images)
    assert chain_of([tmp_path / name], images[0]).reference.spatial_shape == [9, 8, 7][:rank]


@pytest.mark.parametrize("seed", range(24))
def test_random_chains(tmp_path, pair, seed):
    rank = 3 if seed % 3 else 2
    arguments, transform = makers.random_itk_files(np.random.default_rng(seed), tmp_path, 4, rank)
    chain = check(arguments, transform, pair(rank))
    assert [type(chain.links[end]).__name__ for end in (0, -1)] == ["Linear"] * 2
    assert len(chain.told) == 4


@pytest.mark.parametrize("name", ["c.h5", "c.tfm"])
def test_a_composite_of_many_and_its_inverse(rng, tmp_path, pair, name):
    images, composite = pair(), itk_chain(itk_matrix(rng) for _ in range(12))
    path = save_itk(tmp_path / name, composite)
    # As many volumes as members do not make it a series.
    assert len(check([path], composite, images, volumes=12).links[0].matrices) == 1
    check([f"inv:{path}"], composite.GetInverse(), images)


def test_a_matrix_for_each_volume(rng, tmp_path, pair):
    images, field, motions = pair(), itk_field(rng), [itk_matrix(rng, "Euler") for _ in range(3)]
    series = makers.save_itk_series(tmp_path / "motion.txt", motions)
    path = save_itk(tmp_path / "f.nii", field)
    for volume, motion in enumerate(motions):
        chain = check([path, series], itk_chain([field, motion]), images, volume, volumes=3)
        check([f"inv:{series}"], motion.GetInverse(), images, volume, volumes=3)
    assert [len(chain.links[end].matrices) for end in (0, -1)] == [1, 3]
    with pytest.raises(ResampleError, match=r"1 volume, but .* matrices for 3; .* composite"):
        chain_of([series], *images)


def test_the_names_of_itk_4(rng, tmp_path, pair):
    field = itk_field(rng)
    with h5py.File(save_itk(tmp_path / "old.h5", field), "r+") as file:
        for ending in ("Parameters", "FixedParameters"):
            file["TransformGroup/0"].move(f"Transform{ending}", f"Tranform{ending}")
    check([tmp_path / "old.h5"], field, pair())


@pytest.mark.parametrize("unit, mm", [("micron", 1e-3), ("meter", 1e3)])
@pytest.mark.parametrize("intent", [1006, 1007])
def test_grids_are_converted_to_mm_and_offsets_are_not(rng, tmp_path, unit, mm, intent):
    def save(name, data, intent=0):
        affine = np.diag([1 / mm] * 3 + [1]) @ makers.random_affine(rng, data.shape[:3])
        return makers.save_nifti(tmp_path / name, data.astype("f4"), affine, intent, unit=unit)

    images = save("a.nii", np.zeros((5, 6, 7))), save("b.nii", np.zeros((6, 5, 4)))
    path = save("f.nii", rng.uniform(-2, 2, (4, 5, 6, 1, 3)), intent)
    check(
        [path],
        sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64)),
        images,
    )


def with_forms(path, data, change, sform_code, qform_code, intent=0):
    qform = makers.random_affine(np.random.default_rng(5), data.shape[:3])
    image = nib.Nifti1Image(data.astype(np.float32), None)
    image.header.set_qform(qform, qform_code)
    image.header.set_sform(qform @ change, sform_code)
    image.header["intent_code"] = intent
    nib.save(image, path)
    return path


CHANGES = {
    "same": np.eye(4),
    "shifted": from_matvec(np.eye(3), (1, 0, 0)),
    "scaled": np.diag([1.5, 1, 1, 1]),
    "sheared": from_matvec(np.array([[1, 0.2, 0], [0, 1, 0], [0, 0, 1]])),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("codes", [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1), (4, 4)])
def test_the_choice_between_sform_and_qform(rng, tmp_path, pair, change, codes):
    plain = pair()[0]
    odd = with_forms(tmp_path / "odd.nii", np.zeros((6, 5, 4)), CHANGES[change], *codes)
    offsets = rng.uniform(-2, 2, (6, 5, 4, 1, 3))
    path = with_forms(tmp_path / "f.nii", offsets, CHANGES[change], *codes, intent=1007)
    ours = nib.load(odd).affine if any(codes) else np.eye(4)
    if change == "sheared" and codes[0] and not codes[1]:
        # ITK cannot open such a file, so the only form that it has is taken.
        np.testing.assert_allclose(chain_of([path], odd, warnings=[]).to_world[1], ours)
        return
    field = sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
    corner = sitk.ReadImage(odd).TransformIndexToPhysicalPoint((5, 4, 3))
    differs = not np.allclose(moved(LPS @ ours, np.array([5, 4, 3])), corner, atol=0.01)
    for images, name in (((odd, plain), "it"), ((plain, odd), "the reference")):
        warnings = []
        check([path], field, images, warnings=warnings)
        named = [warning.split(": ")[-1].split(" is placed as ITK")[0] for warning in warnings]
        assert named == ["the field", name] * differs


def test_other_tools_go_by_the_sform(tmp_path):
    odd = with_forms(tmp_path / "odd.nii", np.zeros((6, 5, 4)), CHANGES["shifted"], 2, 1)
    path = makers.save_matrices(tmp_path / "m.txt", np.eye(4))
    np.testing.assert_allclose(chain_of([f"ras:{path}"], odd).to_world[1], nib.load(odd).affine)


def test_a_tilted_plane_is_seen_from_above(rng, tmp_path):
    images = [
        makers.save_nifti(
            tmp_path / name, np.zeros((6, 5), "f4"), makers.random_affine(rng, (6, 5, 4))
        )
        for name in ("a.nii", "b.nii")
    ]
    transform = itk_matrix(rng, "Affine", 2)
    check([save_itk(tmp_path / "t.mat", transform)], transform, images)


@pytest.mark.parametrize("rank", [2, 3])
def test_elastix_stages_act_in_their_order(rng, tmp_path, pair, rank):
    images, earlier, stages = pair(rank), "NoInitialTransform", []
    kinds = ["Translation", "Euler", "Similarity", "Affine"] + ["EulerZYX"] * (rank == 3)
    for stage in [
        *(itk_matrix(rng, kind, rank) for kind in kinds),
        itk_spline(rng, (8, 7, 6)[:rank]),
    ]:
        stages.append(stage)
        earlier = makers.save_elastix(tmp_path / f"{len(stages)}.txt", stage, images[1], earlier)
        chain = check([earlier], itk_chain(stages), images)
    assert len(read(earlier).files) == len(stages)
    np.testing.assert_allclose(
        everywhere(chain_of([earlier], images[0])), everywhere(chain), atol=1e-9
    )
    check([f"inv:{tmp_path / '4.txt'}"], itk_chain(stages[:4]).GetInverse(), images)


@pytest.mark.parametrize(
    "typed", ["/gone/é (1)//0.txt", "C:\\gone\\0.txt", "./0.txt", "old/a/0.txt"]
)
def test_an_earlier_stage_is_found_after_a_move(rng, tmp_path, pair, typed):
    images, stages = pair(), [itk_matrix(rng), itk_matrix(rng)]
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    first, last = ("a/0.txt", "b/0.txt") if typed.startswith("old") else ("b/0.txt", "b/1.txt")
    makers.save_elastix(tmp_path / first, stages[0], images[1])
    path = makers.save_elastix(tmp_path / last, stages[1], images[1], typed)
    path.write_text(path.read_text("utf-8").replace("sFileName", "FileName"), "utf-8")
    check([path], itk_chain(stages), images)


def test_an_earlier_stage_that_is_doubtful_missing_or_a_loop(rng, tmp_path, pair):
    images, stages = pair(), [itk_matrix(rng), itk_matrix(rng)]
    (tmp_path / "out").mkdir()
    typed = makers.save_elastix(tmp_path / "out/0.txt", stages[0], images[1])
    beside = makers.save_elastix(tmp_path / "0.txt", itk_matrix(rng), images[1], "1.txt")
    path, warnings = makers.save_elastix(tmp_path / "1.txt", stages[1], images[1], typed), []
    check([path], itk_chain(stages), images, warnings=warnings)
    assert len(warnings) == 1 and f"{beside} differs" in warnings[0]
    typed.unlink()
    with pytest.raises(ResampleError, match="in a loop"):
        read(path)
    beside.write_text("(Transform")
    with pytest.raises(ResampleError, match=r"its earlier stage .*0\.txt, .* cut short"):
        read(path)
    beside.unlink()
    with pytest.raises(ResampleError, match=r"0\.txt, is neither where it says nor beside it"):
        read(path)
