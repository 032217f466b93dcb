"""Prefixes, files that are not read or are damaged, and text as other writers save it."""

import os
import random
import re

import h5py
import nibabel as nib
import numpy as np
import pytest
import scipy.io
import SimpleITK as sitk
from transforms import makers
from transforms.evaluate import all_nodes, image_at, read
from transforms.makers import itk_chain, itk_field, itk_matrix, itk_spline, save_itk

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.formats.base import ignore
from resample_cli.planning.fingerprint import fingerprint
from resample_cli.transforms.chain import resolve, split_prefixes
from resample_cli.transforms.links import Deformation

ROWS = "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
ITK = "#Insight Transform File V1.0\nTransform: {}\nParameters: {}\nFixedParameters: {}\n"
AFFINE = "AffineTransform_double_3_3"


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def files(rng, tmp_path, pair):
    """A sound file of each kind, as an argument."""
    images, composite = pair(), itk_chain([itk_field(rng, (2, 2, 2)), itk_matrix(rng, "Versor")])
    save_itk(
        tmp_path / "itk.txt", itk_chain([itk_spline(rng, (4, 4, 4)), itk_matrix(rng, "Euler")])
    )
    save_itk(tmp_path / "itk.mat", itk_matrix(rng))
    makers.restore_hdf5(save_itk(tmp_path / "itk.h5", composite), "f4", compression="gzip")
    save_itk(tmp_path / "field.nii", itk_field(rng, (2, 2, 2)))
    makers.save_elastix(tmp_path / "euler.txt", itk_matrix(rng, "Euler"), images[1])
    makers.save_elastix(tmp_path / "spline.txt", itk_spline(rng, (4, 4, 4)), images[1])
    makers.save_lta(tmp_path / "a.lta", makers.random_matrix(rng), *images, kind=0)
    makers.save_matrices(tmp_path / "flirt.mat", makers.random_matrix(rng))
    np.savetxt(
        "mrtrix.txt", makers.random_matrix(rng), header="command_history: é", encoding="utf-8"
    )
    makers.random_fnirt_coefficients(rng, tmp_path / "coef.nii", images[1], (9, 9, 9))
    points = rng.uniform(size=(4, 4, 4, 1, 3)).astype("f4")
    makers.save_nifti(tmp_path / "cpp.nii", points, np.eye(4), 1007, "NREG_TRANS", (2, 0, 0))
    return lambda argument: tmp_path / split_prefixes(argument)[1]


TEXTS = ["itk.txt", "euler.txt", "spline.txt", "a.lta", "fsl:flirt.mat", "mrtrix.txt"]
BINARIES = ["itk.mat", "itk.h5", "field.nii", "coef.nii", "cpp.nii"]


def refusal(argument):
    with pytest.raises(ResampleError) as caught:
        read(argument)
    return str(caught.value)


def test_prefixes(tmp_path, monkeypatch):
    for prefixes in ("", "inv:", "fsl:", "ras:", "positions:", "inv:fsl:", "inv:ras:"):
        for path in ("a.mat", "sub:01/a.mat", "C:\\a.mat", "s3://a/b.mat"):
            assert split_prefixes(prefixes + path) == (prefixes, path)
    (tmp_path / "a.mat").touch(), (tmp_path / "fsl:b.mat").touch()
    assert split_prefixes("fsl:b.mat") == ("", "fsl:b.mat")
    assert split_prefixes("inv:ras:fsl:b.mat") == ("inv:ras:", "fsl:b.mat")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert split_prefixes("inv:~/a.mat") == ("inv:", str(tmp_path / "a.mat"))
    for wrong in ("fsl:inv:", "inv:inv:", "fsl:ras:", "lps:", "INV:"):
        with pytest.raises(UsageError, match="inv: comes first"):
            split_prefixes(f"{wrong}a.mat")
    for wrong, words in (("inv:", "names no file"), ("[a.mat, 1]", "write inv:a.mat")):
        with pytest.raises(UsageError, match=words):
            split_prefixes(wrong)


def test_a_prefix_that_contradicts_the_file(files):
    for argument in (
        *("fsl:itk.mat", "ras:itk.txt", "positions:itk.h5", "fsl:field.nii", "ras:euler.txt"),
        *("fsl:a.lta", "fsl:mrtrix.txt", "positions:coef.nii", "fsl:cpp.nii"),
    ):
        assert f"which {argument.partition(':')[0]}: does not describe" in refusal(argument)
    assert re.search("fsl: before.*ras: if", refusal("flirt.mat"))
    assert "positions: marks a field" in refusal("positions:flirt.mat")


def test_names_play_no_part(files, tmp_path):
    for argument in (*TEXTS, "itk.mat"):
        wanted = fingerprint(read(argument).links)
        files(argument).rename(tmp_path / "ünnamed")
        assert fingerprint(read(split_prefixes(argument)[0] + "ünnamed").links) == wanted


@pytest.mark.parametrize(
    "name, other",
    [
        ("s_1Warp.nii.gz", "s_1InverseWarp.nii.gz"),
        ("Composite.h5", "InverseComposite.h5"),
        ("y_t1.nii", "iy_t1.nii"),
        ("from-T1w_to-MNI_mode-image_xfm.h5", "from-MNI_to-T1w_mode-image_xfm.h5"),
        ("highres2standard_warp.nii.gz", "standard2highres_warp.nii.gz"),
        ("warp.nii.gz", "warp_inv.nii.gz"),
    ],
)
def test_the_inverse_of_a_field_is_named(rng, tmp_path, name, other):
    save_itk(tmp_path / name, itk_field(rng))
    assert refusal(f"inv:{name}").endswith("the inverse that the registration wrote.")
    save_itk(tmp_path / other, itk_field(rng))
    assert refusal(f"inv:{name}").endswith(f"give {other}.")
    assert refusal(f"inv:{other}").endswith(f"give {name}.")


@pytest.mark.parametrize(
    "content, words",
    [
        ("", "is empty"),
        ("# 3dAllineate\n" + " 1" * 12, "AFNI"),
        ("bert\n3.1\n4.0\n0.15\n" + ROWS + "round\n", "register.dat"),
        ("MNI Transform File\n", "MNI .xfm"),
        ("Dear reader,\n", "no transform that is read"),
        ("\0\1\2", "no transform that is read"),
        ("1 0 0\n0 1 0\n0 0 1\n", "row 1 has 3 numbers"),
        (ROWS[:16], "after row 2"),
        (ROWS + ROWS[:8], "after row 5"),
        (ROWS.replace("1", "1,5", 1), "decimals with a point"),
        (ROWS.replace("0", "O", 1), "'O' in row 1 is not a number"),
        (ROWS.replace("1", "nan", 1), "not finite"),
        (ROWS.replace("1", "0", 1), "singular"),
        (ROWS[:24] + "4 5 6 1\n", "transpose it"),
        (ITK.format("ThinPlateSplineKernelTransform_double_3_3", 1, 1), "class 'ThinPlate"),
        (ITK.format("AffineTransform_double_4_4", 1, 1), "class 'AffineTransform_double_4_4'"),
        (ITK.format(AFFINE, "1 " * 11, "0 0 0"), "11 numbers for the parameters"),
        (ITK.format(AFFINE, "1 " * 12, ""), "0 numbers for the centre"),
        (ITK.format(AFFINE, "1 " * 12, "0 0 0"), "singular"),
        (ITK.format(AFFINE, "inf " * 12, "0 0 0"), "not finite"),
        (ITK.format("VersorTransform_float_3_3", "1 1 0", "0 0 0"), "versor of length 1.41"),
        (ITK.format("BSplineTransform_float_2_2", "0", "4 4 0 0 1 1 1 0 0 1"), "4 x 4, not 32"),
        (ITK.format("BSplineTransform_float_2_2", "0", "4 .5 0 0 1 1 1 0 0 1"), "is no size"),
        ('(Transform "EulerTransform")\n(Metric "Mattes")\n', "a registration's settings"),
        ('(Transform "SplineKernelTransform")\n', "class 'SplineKernelTransform'"),
    ],
)
def test_text_that_is_refused(tmp_path, content, words):
    (tmp_path / "t").write_text(content)
    assert words in refusal("t" if content.startswith(("#Insight", "(")) else "ras:t")


@pytest.mark.parametrize(
    "name, old, new, words",
    [
        ("spline.txt", '"Compose"', '"Add"', "HowToCombineTransforms is Add"),
        ("spline.txt", 'Cosines "true"', 'Cosines "false"', "UseDirectionCosines is false"),
        ("spline.txt", "Order 3", "Order 2", "SplineOrder is 2"),
        ("euler.txt", "// A", '(UseBinaryFormatForTransformationParameters "true")//', "Binary"),
        ("euler.txt", "// A", '(ComputeZYX "true")//', "(ComputeZYX) twice"),
        ("a.lta", "= 0 #", "= 21 #", "type 21"),
        ("a.lta", "nxforms   = 1", "nxforms = 2", "2 matrices"),
        ("itk.txt", "Transform: Composite", "#", "does not call them a composite"),
        ("itk.txt", "Euler3DTransform_double_3_3", "Euler2DTransform_double_2_2", "mixes 2-D"),
    ],
)
def test_settings_that_are_refused(files, name, old, new, words):
    files(name).write_text(files(name).read_text("utf-8").replace(old, new), "utf-8")
    assert words in refusal(name)


@pytest.mark.parametrize(
    "axes, header, words",
    [
        ((), {}, "an image of 4 x 4 x 4, and no field"),
        ((1, 2), {"intent": 1007}, "4 x 4 x 4 x 2, and no field"),
        ((3,), {}, "bare field"),
        ((3,), {"intent": 1007}, "bare field"),
        ((1, 3), {}, "bare field"),
        ((3, 4), {}, "MRtrix's 5-D warp"),
        ((3,), {"intent": 2008}, "DCT"),
        ((), {"intent": 2016}, "TOPUP"),
        ((3,), {"intent": 2007}, "has lost the matrix or the voxel size"),
        ((1, 3), {"intent": 1007, "name": "NREG_TRANS", "parameters": (5, 0, 0)}, "velocity"),
    ],
)
def test_images_that_are_refused(tmp_path, axes, header, words):
    makers.save_nifti(tmp_path / "f.nii", np.zeros((4, 4, 4, *axes), "f4"), np.eye(4), **header)
    assert words in refusal("f.nii")


def test_other_files_that_are_refused(rng, tmp_path):
    for version in "45":
        scipy.io.savemat(f"{version}.mat", {"M": np.eye(4)}, format=version)
    image = nib.Nifti1Image(np.zeros((4, 4, 4, 1, 3), "f4"), np.eye(4))
    image.header.extensions.append(nib.nifti1.Nifti1Extension(4, b"<AFNI_attributes/>"))
    nib.save(image, "afni.nii")
    h5py.File("other.h5", "w").close()
    sitk.WriteTransform(itk_chain([itk_matrix(rng)] * 2), "composite.mat")
    (tmp_path / "talairach.m3z").write_bytes(b"\x1f\x8b\x08\0")
    (tmp_path / "wide.txt").write_text(ROWS, "utf-16")
    (tmp_path / "folder").mkdir()
    os.mkfifo("pipe")
    for name, words in {
        "4.mat": "MATLAB file",
        "5.mat": "MATLAB file",
        "afni.nii": "AFNI's warp",
        "other.h5": "without ITK's /TransformGroup",
        "composite.mat": "which ITK leaves empty",
        "talairach.m3z": "FreeSurfer's .m3z",
        "wide.txt": "save it as UTF-8",
        "folder": "without MCFLIRT's",
        "pipe": "it is a pipe",
        "missing": "no such file",
    }.items():
        assert words in refusal(name)


def test_limits(files, tmp_path):
    (tmp_path / "many.txt").write_text(ROWS * 70_000)
    assert "limit of 65,536" in refusal("fsl:many.txt")
    os.truncate("itk.txt", 65 << 20)
    assert "limit of 64 MiB" in refusal("itk.txt")
    with h5py.File("itk.h5", "r+") as file:
        del file["TransformGroup/1/TransformParameters"]
        file.create_dataset("TransformGroup/1/TransformParameters", (1 << 40,), "f4", chunks=(9,))
    assert "claims more than it holds" in refusal("itk.h5")


RESPELLINGS = [
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: re.sub(r" (?=[-\d])", "\t", text),
    lambda text: "\n" + text.replace("\n", "  \n\n  "),
    str.rstrip,
]


def test_text_however_it_was_saved(files):
    for argument in TEXTS:
        text, wanted = files(argument).read_text("utf-8"), fingerprint(read(argument).links)
        for content in (*(each(text).encode() for each in RESPELLINGS), text.encode("latin-1")):
            files(argument).write_bytes(content)
            assert fingerprint(read(argument).links) == wanted, content[:80]


def test_commas_and_hexadecimal(rng, tmp_path):
    matrix = makers.random_matrix(rng)
    for text in (
        "\n".join(gap.join(map(spell, row)) for row in matrix.tolist())
        for gap, spell in ((",", repr), (" ", float.hex))
    ):
        (tmp_path / "m.txt").write_text(text)
        np.testing.assert_array_equal(read("ras:m.txt").links[0].matrices[0], matrix)


@pytest.mark.parametrize("argument", TEXTS + BINARIES)
def test_a_cut_file_is_refused(files, argument):
    content = files(argument).read_bytes()
    for share in (0.1, 0.3, 0.4, 0.6):
        files(argument).write_bytes(content[: int(share * len(content))])
        assert re.search("cut short|ends inside|where a matrix has 4", refusal(argument))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("argument", TEXTS + BINARIES)
def test_fuzzed_files_give_a_chain_or_a_sentence(files, argument):
    content, chance, refused = files(argument).read_bytes(), random.Random(argument), 0
    image = image_at("source.nii")
    words = [b"nan", b"1e308", b"-1", b"0", b"\n", b'"', b")", b"\xff\xff\xff\x7f", b"9" * 30]
    for _ in range(50):
        changed = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(min(len(changed), chance.choice([400, 1 << 20])))
            new = chance.choice([chance.choice(words), chance.randbytes(1)])
            changed[start : start + (chance.randint(0, 20) if argument in TEXTS else len(new))] = (
                new
            )
        files(argument).write_bytes(changed)
        try:
            for link in resolve([read(argument)], image, image, 1, ignore).links:
                if isinstance(link, Deformation):
                    assert np.isfinite([link.to_grid, link.base]).all()
                    assert all_nodes(link.nodes).shape[1:] == link.nodes.size_xyz[::-1]
                else:
                    assert np.isfinite(link.matrices).all()
        except ResampleError as error:
            assert str(error).endswith(".") and "\n" not in str(error)
            refused += 1
    assert refused
