"""--sidecars: what is copied, how a .bvec turns, and that nothing is harmed."""

import io
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from files import listing, save
from scipy.linalg import polar
from scipy.spatial.transform import Rotation
from support import fail, run, succeed

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image, Pick
from resample_cli.jobs.sidecars.bids import stale_keys
from resample_cli.jobs.sidecars.change import Change
from resample_cli.jobs.sidecars.gradients import new_bval, new_bvec

BVAL = "0 1000 1000 2000 2000\n"
BVEC = "0 1 0 0.6 -0.48\n0 0 0.6 0.8 0.6\n0 0 -0.8 0 0.64\n"
VECTORS = np.loadtxt(io.StringIO(BVEC))
SWAP_XY = np.eye(3)[[1, 0, 2]]
UP = "up3d", "--scale", 2


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def centred(steps):
    """The affine of a cube of four voxels about the world's origin."""
    affine = np.eye(4)
    affine[:3] = np.c_[steps, np.dot(steps, [-1.5] * 3)]
    return affine


def make_scan(stem="a", steps=None, keys=None):
    affine = centred(np.eye(3) if steps is None else steps)
    save(Path(f"{stem}.nii"), np.ones((5, 4, 4, 4), np.uint8), affine)
    for suffix, text in {".bval": BVAL, ".bvec": BVEC, ".json": json.dumps(keys or {})}.items():
        Path(stem + suffix).write_text(text)


def onto(steps):
    save(Path("ref.nii"), np.ones((4, 4, 4), np.uint8), centred(steps))
    return "resize", "a.nii", "--like", "ref.nii"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (UP, "b.c.nii.gz"),
        (("resize", "--spacing", 0.7, 1, 3), "b.c.ome.tif"),
        (("upfirdn", "--filter", "box", "--down", 2), "b.c.nii"),
        (("pyramid",), "b.c.ome.zarr"),
    ],
)
def test_where_nothing_turns_every_byte_is_copied(command, output):
    make_scan(steps=Rotation.from_rotvec([0.2, 0.3, 0.1]).as_matrix() * [1, 2, 3])
    Path("a.bvec").write_bytes(b"\xef\xbb\xbf" + BVEC.replace(" ", "0\t").encode() + b"\r\n")
    command = (*command, "a.nii", "--sidecars", "-o", f"out/{output}")
    assert "with .json .bval .bvec" in run(*command, "--dry-run").stderr
    assert not Path("out").exists()
    succeed(*command)
    assert len(list(Path("out").iterdir())) == 4
    for suffix in ".json", ".bval", ".bvec":
        assert Path(f"out/b.c{suffix}").read_bytes() == Path(f"a{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        # The flip of X is undone by FSL's rule, as the determinant changes its sign.
        (np.diag([-1, 1, 1]), BVEC),
        (np.diag([1, -1, 1]), "0 -1 0 -0.6 0.48\n0 0 -0.6 -0.8 -0.6\n0 0 -0.8 0 0.64\n"),
        (SWAP_XY * [1, 2, 3], "0 0 0.6 0.8 0.6\n0 -1 0 -0.6 0.48\n0 0 -0.8 0 0.64\n"),
    ],
)
def test_flips_and_swaps_by_hand(steps, expected):
    make_scan()
    succeed(*onto(steps), "--sidecars")
    assert Path("a_resize.bvec").read_text() == expected
    assert Path("a_resize.bval").read_text() == BVAL


def pairs_of_grids():
    """Tilted, of unequal voxels, of either hand, and some sheared."""
    rng = np.random.default_rng(0)
    sheared = np.eye(3) + np.eye(3, k=1) / 3
    for number, order in enumerate(itertools.permutations(range(3))):
        tilt, other = (Rotation.from_rotvec(rng.normal(size=3)).as_matrix() for _ in range(2))
        source = tilt @ (sheared if number % 3 == 0 else np.eye(3)) * [(-1) ** number, 1.5, 2.5]
        yield source, source[:, order] * rng.choice([-1, 1], 3)
        yield source, other @ (sheared if number < 2 else np.eye(3)) * [2, 1, rng.choice([-3, 3])]


def in_the_world(vectors, steps):
    mirror = np.diag([-np.sign(np.linalg.det(steps)), 1, 1])
    return polar(steps / np.linalg.norm(steps, axis=0))[0] @ mirror @ vectors


@pytest.mark.parametrize(("source", "reference"), list(pairs_of_grids()))
def test_gradients_keep_their_directions_in_the_world(source, reference):
    make_scan(steps=source)
    succeed(*onto(reference), "--sidecars")
    turned = in_the_world(np.loadtxt("a_resize.bvec"), reference)
    np.testing.assert_allclose(turned, in_the_world(VECTORS, source), atol=1e-6)


@pytest.mark.skipif(not shutil.which("mrinfo"), reason="no MRtrix")
@pytest.mark.parametrize(("source", "reference"), list(pairs_of_grids()))
def test_mrtrix_finds_the_same_gradients_before_and_after(source, reference):
    def gradients(stem):
        command = "mrinfo", f"{stem}.nii", "-fslgrad", f"{stem}.bvec", f"{stem}.bval", "-dwgrad"
        return np.loadtxt(
            io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
        )

    make_scan(steps=source)
    succeed(*onto(reference), "--sidecars")
    np.testing.assert_allclose(gradients("a_resize"), gradients("a"), rtol=1e-5, atol=1e-5)


def test_without_affines_the_turn_comes_from_the_grid_and_the_voxel_size():
    image = Image("ZYXS", (4, 4, 4, 1), np.dtype("uint8"), 3, spacing=(1, 2, 1))
    in_source = np.eye(4)
    in_source[:2, :2] = [[0.6, -0.8], [0.4, 0.3]]
    turn = Change(image, image, in_source).gradient_turns[0]
    np.testing.assert_allclose(turn, [[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]], atol=1e-12)


def table(content):
    return np.loadtxt(io.BytesIO(content), ndmin=2)


@pytest.mark.parametrize("has_row_each", [False, True])
@pytest.mark.parametrize("gap", [" ", "\t", "   ", ",", ", ", ";", "; "])
@pytest.mark.parametrize(
    ("start", "ending"), [("", "\n"), ("\ufeff", " \r\n"), ("# from a scanner\n\n", "\r")]
)
def test_tables_as_people_save_them(has_row_each, gap, start, ending):
    rows = VECTORS.T if has_row_each else VECTORS
    text = start + ending.join(gap.join(f"{value:E}" for value in row) for row in rows)
    turned = table(new_bvec(text.encode(), SWAP_XY, None))
    np.testing.assert_array_equal(turned.T if has_row_each else turned, VECTORS[[1, 0, 2]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1 0\n0 1\n0\n", "differ in length"),
        (b"1 0 0 9\n0 1 0 9\n", "2 rows of 4"),
        (b"0,6 0,0\n0,8 0,0\n0,0 1,0\n", "line 1 has '0,6'"),
        (b"#N/A 0 0\n0 1 0\n", "line 1 has '#N/A'"),
        (BVEC.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_table_that_cannot_be_turned_fails_before_anything_is_written(content, cause):
    make_scan()
    Path("a.bvec").write_bytes(content)
    command, before = onto(SWAP_XY), contents()
    message = fail(*command, "--sidecars")
    assert "a.bvec: " in message and cause in message
    assert contents() == before


def kept(*frames, of=5):
    return Pick("T", frames, of)


def test_numbers_that_a_spreadsheet_quoted():
    assert new_bval(b'"0","1000"', kept(1, of=2)) == b"1000\n"


def test_columns_follow_the_frames():
    assert new_bval(BVAL.encode(), kept(0, 3)) == b"0 2000\n"
    assert new_bval(BVAL.replace(" ", "\n").encode(), kept(1, 2)) == b"1000\n1000\n"
    assert new_bvec(BVEC.encode(), np.eye(3), kept(4)) == b"-0.48\n0.6\n0.64\n"
    assert new_bvec(BVEC.encode(), SWAP_XY, kept(3, 1)) == b"0.8 0\n0.6 1\n0 0\n"
    with pytest.raises(ResampleError, match="lists 5 volumes"):
        new_bval(BVAL.encode(), kept(0, of=6))


def test_the_table_follows_the_selected_frames():
    make_scan()
    succeed("convert", "a.nii", "--time", "1::2", "--crop", "1:", ":", "--sidecars")
    assert Path("a_convert.bval").read_text() == "1000 2000\n"
    np.testing.assert_allclose(np.loadtxt("a_convert.bvec"), VECTORS[:, 1::2])


def test_three_frames_are_written_as_fsl_reads_them():
    row_each = "\n".join(" ".join(map(str, vector)) for vector in VECTORS.T).encode()
    np.testing.assert_array_equal(
        table(new_bvec(row_each, np.eye(3), kept(2, 3, 4))), VECTORS[:, 2:]
    )


KEYS = {
    "PhaseEncodingDirection": "j-",
    "SliceEncodingDirection": "k",
    "SliceTiming": [0, 1, 2, 3],
    "EffectiveEchoSpacing": 0.0005,
}


@pytest.mark.parametrize(
    ("steps", "stale"),
    [
        (np.diag([-2, 1, 1]), None),
        (np.diag([1, -1, 1]), "PhaseEncodingDirection (now j)"),
        (SWAP_XY, "PhaseEncodingDirection (now i-)"),
        (np.diag([1, 1, -1]), "SliceEncodingDirection (now k-), SliceTiming"),
        (np.diag([1, 1, 2]), "SliceTiming"),
        (np.diag([1, 2, 1]), "EffectiveEchoSpacing"),
        (Rotation.from_rotvec([0, 0, 0.3]).as_matrix(), "PhaseEncodingDirection"),
    ],
)
def test_a_json_is_copied_and_its_stale_keys_are_named(steps, stale):
    make_scan(keys=KEYS)
    said = [each for each in succeed(*onto(steps), "--sidecars")["warnings"] if ".json" in each]
    assert [each.partition("applies: ")[2] for each in said] == ([f"{stale}."] if stale else [])
    assert json.loads(Path("a_resize.json").read_text()) == KEYS


@pytest.mark.parametrize(
    ("keys", "frames", "stale"),
    [
        ({"RepetitionTime": 2}, [1, 2], []),
        ({"RepetitionTime": 2}, [0, 2], ["RepetitionTime"]),
        ({"VolumeTiming": [0, 1, 5]}, [1, 2], ["VolumeTiming"]),
        ({"VolumeTiming": [0, 1, 5]}, [0, 1, 2], []),
        (["SliceTiming"], [0], []),
    ],
)
def test_keys_that_go_stale_with_the_frames(keys, frames, stale):
    image = Image("ZYXS", (4, 4, 4, 1), np.dtype("uint8"), 3)
    assert (
        stale_keys(json.dumps(keys).encode(), Change(image, image, np.eye(4), kept(*frames)))
        == stale
    )


def test_the_flag_is_offered_only_where_the_axes_turn_beside_a_bvec():
    def is_offered(steps, *options):
        warnings = succeed(*onto(steps), "--force", *options)["warnings"]
        return any("a.bvec" in each and "--sidecars" in each for each in warnings)

    make_scan()
    assert is_offered(SWAP_XY) and is_offered(np.diag([-1, 1, 1]))
    assert not is_offered(np.diag([1, 2, 3]))
    assert not Path("a_resize.bvec").exists()
    assert not is_offered(SWAP_XY, "--sidecars")
    Path("a.bvec").unlink()
    assert not is_offered(SWAP_XY)


def test_a_sidecar_that_exists_is_treated_as_an_output():
    make_scan()
    Path("a_up3d.bvec").write_text("older")
    Path("a_up3d.bvec").chmod(0o600)
    command, before = (*UP, "a.nii", "--sidecars"), contents()
    assert "a_up3d.bvec exists" in fail(*command)
    assert contents() == before
    assert "a_up3d.bvec is kept" in succeed(*command, "--skip-existing")["warnings"][0]
    assert (Path("a_up3d.bvec").read_text(), Path("a_up3d.bval").read_text()) == ("older", BVAL)
    succeed(*command, "--force")
    assert Path("a_up3d.bvec").read_text() == BVEC
    assert Path("a_up3d.bvec").stat().st_mode & 0o777 == 0o600


def test_a_skipped_output_gains_the_sidecars_that_suit_it_as_it_is():
    make_scan()
    succeed(*onto(SWAP_XY))
    command = *onto(np.eye(3)), "--sidecars", "--skip-existing"
    succeed(*command, "--dry-run")
    assert not Path("a_resize.bvec").exists()
    assert succeed(*command)["status"] == "skipped"
    np.testing.assert_array_equal(
        np.loadtxt("a_resize.bvec"), [VECTORS[1], -VECTORS[0], VECTORS[2]]
    )


def test_an_inputs_own_sidecar_is_never_replaced():
    make_scan()
    command, before = onto(SWAP_XY), contents()
    message = fail(*command, "-o", "a.nii.gz", "--sidecars", "--force")
    assert "would replace the input a.bvec" in message and contents() == before
    succeed(*UP, "a.nii", "-o", "a.nii.gz", "--sidecars")
    assert contents().items() > before.items()


def test_nor_is_that_of_another_input_or_a_partner():
    make_scan("a")
    make_scan("a_x", keys={"whose": "a_x"})
    outcome = run(*UP, "a.nii", "a_x.nii", "-o", "{stem}_x.tif", "--sidecars", "--force")
    assert outcome[:2] == (1, "a_x_x.tif\n") and "is the input a_x.json" in outcome.stderr
    like = "resize", "a.nii", "--like", "a_x.nii", "-o", "a_x.tif", "--sidecars", "--force"
    assert "is the input a_x.json" in fail(*like)
    assert json.loads(Path("a_x.json").read_text()) == {"whose": "a_x"}


def test_images_of_one_stem_share_sidecars_but_others_collide():
    make_scan("x/a")
    make_scan("y/a")
    save(Path("x/a.nii.gz"), np.ones((2, 2, 2)))
    assert run(*UP, "x", "-o", "out/", "--sidecars").code == 0
    assert listing(Path("out")) == ["a.bval", "a.bvec", "a.json", "a.nii", "a.nii.gz"]
    message = fail(*UP, "x/a.nii.gz", "y/a.nii", "-o", "new/", "--sidecars")
    assert "would both be written to new/a.json" in message


@pytest.mark.parametrize(
    ("make", "cause"),
    [(os.mkfifo, "it is a pipe"), (lambda p: p.symlink_to("gone"), "no such file")],
)
def test_a_sidecar_that_cannot_be_read(make, cause):
    save(Path("a.nii"), np.ones((2, 2, 2)))
    make(Path("a.bval"))
    assert cause in fail(*UP, "a.nii", "--sidecars")
    assert listing(Path()) == ["a.bval", "a.nii"]


def test_a_sidecar_that_cannot_be_written_keeps_the_old_output(monkeypatch):
    make_scan()
    succeed(*onto(np.eye(3)), "--sidecars")
    command, before, mkdir = onto(SWAP_XY), contents(), Path.mkdir

    def full(folder, **options):
        if ".bvec" in folder.name:
            raise OSError(28, "No space left on device")
        mkdir(folder, **options)

    monkeypatch.setattr(Path, "mkdir", full)
    assert "cannot write a_resize.bvec" in fail(*command, "--sidecars", "--force")
    assert contents() == before
