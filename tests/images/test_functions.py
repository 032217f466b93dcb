"""Each function is its command, on any kind of image."""

import inspect
import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import OBLIQUE, levels, listing, load, nifti, save
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from support import random_array, succeed, to_device, to_host

from resample_cli import images
from resample_cli.images import Volume
from resample_cli.images.reports import in_python

pytestmark = pytest.mark.filterwarnings("error")

TURN = from_matvec(euler2mat(0.05, 0.02), (0.5, 0.25, -1))
CALLS = [
    (
        "resize --spacing 1.5 --orient RAS --method cubic",
        {"spacing": 1.5, "orient": "RAS", "method": "cubic"},
    ),
    (
        "resize --scale 1/3 2 1 --no-antialias",
        {"scale": (1 / 3, 2, np.int64(1)), "antialias": False},
    ),
    (
        "resize --spacing 800um --method spline spline nearest --align edges --clip input",
        {
            "spacing": "800um",
            "method": ("spline", "spline", "nearest"),
            "align": "edges",
            "clip": "input",
        },
    ),
    (
        "resize --deoblique --crop-or-pad 12 --fill -7 --crop 1:-1 : 2:",
        {"deoblique": True, "crop_or_pad": 12, "fill": -7, "crop": [(1, -1), ":", slice(2, None)]},
    ),
    (
        "resize --size 2 2 1 --method lanczos --dtype float32",
        {"size": (2, 2, 1), "method": "lanczos", "dtype": np.float32},
    ),
    ("convert --orient X,-Z,Y --rescale 1% 99%", {"orient": "X,-Z,Y", "rescale": ("1%", "99%")}),
    ("up3d --scale 2 1 3", {"scale": np.array([2, 1, 3])}),
    ("upfirdn --filter 1,2,1 --up 2 --edge wrap", {"filter": [1, 2, 1], "up": 2, "edge": "wrap"}),
    ("warp -t ras:turn.txt --method spline", {"transform": TURN, "method": "spline"}),
]


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("turn.txt", TURN)
    return save(Path("a.nii.gz"), random_array((30, 10, 12), "int16") // 4, OBLIQUE)


@pytest.mark.parametrize(("command", "options"), CALLS)
def test_a_function_gives_its_commands_bytes(scan, device, command, options):
    record = succeed(*command.split(), scan, "-o", "command.nii", "--device", device)
    function, options = getattr(images, command.split()[0]), options | {"device": device}
    report = function(scan, "function.nii", **options)
    assert report | {"output": "command.nii", "seconds": record["seconds"]} == record
    assert report.shape == record["shape"] and json.dumps(report)
    written = Path("command.nii").read_bytes()
    assert Path("function.nii").read_bytes() == written

    in_a_file = nib.load(scan)
    in_memory = nib.Nifti1Image(np.ascontiguousarray(in_a_file.dataobj), None, in_a_file.header)
    for image in (in_a_file, in_memory):
        assert function(image, **options).to_bytes() == written
    function(in_memory, "function.nii", force=True, **options)
    assert Path("function.nii").read_bytes() == written


@pytest.mark.parametrize(("command", "options"), CALLS)
@pytest.mark.parametrize("axes", ["ZYX", "CXYZ"])
def test_a_volume_gives_them_too(scan, device, monkeypatch, command, options, axes):
    expected = nib.load(succeed(*command.split(), scan, "--device", device)["output"])
    monkeypatch.delattr(tempfile, "TemporaryFile")
    data = load(scan) if axes == "ZYX" else load(scan).T[None].copy()
    volume = Volume(to_device(data, device), axes, images.read(scan).affine)
    result = getattr(images, command.split()[0])(volume, memory="2M", **options)
    assert (type(result.data), result.axes, result.unit) == (type(volume.data), axes, "mm")
    values = to_host(result.data).T if axes == "ZYX" else to_host(result.data)[0]
    np.testing.assert_array_equal(values, expected.dataobj, strict=True)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-5)


@pytest.mark.parametrize(("command", "options"), CALLS)
def test_so_does_an_image_of_simpleitk(scan, command, options):
    sitk = pytest.importorskip("SimpleITK")
    expected = sitk.ReadImage(succeed(*command.split(), scan)["output"])
    result = getattr(images, command.split()[0])(sitk.ReadImage(scan), **options)
    assert result.GetPixelID() == expected.GetPixelID()
    # ITK works out its own directions from the header, which differ in their last digits.
    np.testing.assert_allclose(*map(sitk.GetArrayFromImage, (result, expected)), atol=1)
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(*(getattr(i, getter)() for i in (result, expected)), atol=1e-4)


def test_a_pyramid_is_its_commands_or_a_list(tmp_path):
    source = save(tmp_path / "a.tif", random_array((40, 50), "uint8"))
    record = succeed("pyramid", source, "--levels", 3)
    report = images.pyramid(source, tmp_path / "b.ome.zarr", levels=3)
    assert report.levels == record["levels"] == [[50, 40], [25, 20], [13, 10]]
    made = zip(
        images.pyramid(source, levels=3),
        levels(report.output),
        levels(record["output"]),
        strict=True,
    )
    for volume, ours, commands in made:
        assert volume.axes == "YX" and volume.data.tobytes() == ours.tobytes() == commands.tobytes()


@pytest.mark.parametrize(
    "name", ["resize", "convert", "warp", "up3d", "upfirdn", "pyramid", "info"]
)
def test_every_flag_is_an_argument(name):
    command = import_module(f"resample_cli.cli.commands.{name}").command
    options = (p.annotation.__metadata__[0] for p in inspect.signature(command).parameters.values())
    flags = {str(option.default)[2:].replace("-", "_").removeprefix("no_") for option in options}
    arguments = inspect.signature(getattr(images, name)).parameters
    assert flags - {"lipsis", "json", "quiet", "files_from"} == set(arguments) - {
        "source",
        "progress",
    }
    assert all(each.annotation is not each.empty for each in arguments.values())


def test_a_nibabel_image_keeps_its_header_and_its_scaling(scan):
    image = nib.load(scan)
    image.header.set_slope_inter(0.5, -1024)
    image.header["descrip"] = "a scan"
    image.header.extensions.append(nib.nifti1.Nifti1Extension(6, b"a comment"))
    nib.save(nib.Nifti1Image(image.dataobj.get_unscaled(), None, image.header), "b.nii")
    header = nib.load("b.nii").header
    header.set_slope_inter(0.5, -1024)
    with Path("b.nii").open("r+b") as file:
        header.write_to(file)
    result = images.resize(nib.load("b.nii"), scale=1.5)
    expected = nib.load(succeed("resize", "b.nii", "--scale", 1.5)["output"])
    assert expected.dataobj.slope == 0.5 and result.header == expected.header
    assert result.header["descrip"] == b"a scan" and len(result.header.extensions) == 1
    np.testing.assert_array_equal(result.get_fdata(), expected.get_fdata())
    np.testing.assert_array_equal(images.convert(result).get_fdata(), expected.get_fdata())
    volume = images.read("b.nii")
    np.testing.assert_array_equal(volume.data, np.float32(load(scan) * 0.5 - 1024), strict=True)


@pytest.mark.parametrize("kind", [nib.MGHImage, nib.Nifti1Pair, nib.Nifti2Image])
def test_each_class_of_nibabel_comes_back(kind):
    image = kind(data := random_array((4, 5, 6, 2), "float32"), OBLIQUE)
    result = images.convert(image, orient="SAR")
    expected = image.as_reoriented(
        nib.orientations.ornt_transform(
            nib.io_orientation(OBLIQUE), nib.orientations.axcodes2ornt("SAR")
        )
    )
    assert type(result) is kind and not np.shares_memory(result.dataobj, data)
    np.testing.assert_array_equal(result.dataobj, expected.dataobj)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "dtype"), [(nib.MGHImage, "float64"), (nib.AnalyzeImage, "uint16")]
)
def test_a_type_that_its_class_lacks_is_refused(kind, dtype):
    with pytest.raises(images.ResampleError, match=f"{kind.__name__} cannot hold {dtype}"):
        images.convert(kind(np.ones((2, 3, 4), np.float32), np.eye(4)), dtype=dtype)


def test_nibabels_axis_codes_are_an_orientation():
    image = nifti(random_array((2, 3, 4), "int16"), OBLIQUE)
    wanted = image.as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned = images.convert(image, orient=nib.aff2axcodes(wanted.affine))
    np.testing.assert_array_equal(turned.dataobj, wanted.dataobj)


def test_every_flag_in_a_message_becomes_its_argument():
    functions = images.resize, images.warp, images.upfirdn, images.pyramid
    names = {name for each in functions for name in inspect.signature(each).parameters}
    for name in names - {"source", "progress"}:
        assert in_python(f"--{name.replace('_', '-')}") in (f"`{name}`", f"{name}=True")


def test_a_changed_affine_overrules_the_header():
    image = nifti(np.ones((4, 4, 4), bool).view(np.uint8))
    image.affine[:3, :3] *= 2
    assert images.info(image).spacing == [2, 2, 2]
    assert image.header.get_zooms() == (1, 1, 1)


def test_partners_may_lie_in_memory(scan):
    small = images.resize(nib.load(scan), spacing=2)
    mask = images.read(scan, crop=":4 :3 :2", labels=True)
    result = images.resize(scan, like=small, crop_to=mask, method="nearest", fill=-9999)
    assert result.data.shape == small.shape[::-1] and result.spacing == pytest.approx((2, 2, 2))
    assert 0 < (result.data != -9999).sum() < 9
    assert images.resize(mask, "b.nii", scale=2).method == "label"


def test_axes_follow_the_selection(tmp_path):
    data = random_array((2, 3, 4, 5, 6), "uint8")
    tifffile.imwrite(source := tmp_path / "a.tif", data, imagej=True, metadata={"axes": "TZCYX"})
    whole = images.read(source)
    assert (whole.axes, whole.affine) == ("TZCYX", None)
    np.testing.assert_array_equal(whole.data, data)
    part = images.convert(Volume(data, "TZCYX"), time=-1, channel=[3, 0])
    assert part.axes == "ZCYX"
    np.testing.assert_array_equal(part.data, data[-1][:, [3, 0]])
    assert images.info(source, time=0)["lengths"] == {"Z": 3, "C": 4, "Y": 5, "X": 6}


def test_a_tensor_comes_back_as_one(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    data = torch.arange(24.0, device=device).reshape(1, 2, 3, 4)
    result = images.convert(Volume(data, "CXYZ", torch.eye(4)), orient="LAS")
    assert torch.equal(result.data, data.flip(1))


def test_faults_and_warnings_name_arguments(scan):
    for options, message in [
        ({}, "`scale`, `size`"),
        ({"scale": 2, "crop": ":99 :"}, "a.nii.gz: `crop` :99 reaches past its end"),
        ({"scale": 2, "output": "a.nii.gz"}, "choose another with `output`"),
        ({"like": np.ones((3, 3))}, "wrap an array in a Volume"),
        ({"scale": 2, "compress": "zstd"}, "give `output`"),
        ({"scale": 2, "threads": 1.5}, "`threads` takes whole numbers"),
        ({"scale": 2, "input_level": "top"}, "`input_level` takes finite numbers"),
        ({"scale": 2, "memory": None}, "`memory` takes a size"),
    ]:
        with pytest.raises(images.ResampleError, match=re.escape(message)) as raised:
            images.resize(scan, **options)
        assert "--" not in str(raised.value)
    with pytest.warns(images.ResampleWarning, match='dtype="float32" keeps them') as caught:
        images.convert(scan, dtype="uint8")
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(images.ResampleError, match=r"^x--force.nii: there is no such file"):
        images.info("x--force.nii")
    with pytest.raises(images.ResampleError, match="letter for each of the array's 2 axes"):
        Volume(np.ones((3, 3)))


def test_a_folder_is_a_batch_or_a_stack(tmp_path):
    for number in range(3):
        save(tmp_path / f"in/{number}.tif", np.full((4, 5), number, np.uint8))
    reports = images.up3d(tmp_path / "in", f"{tmp_path}/out/", scale=2)
    assert [report.shape for report in reports] == [[10, 8]] * 3
    assert images.read(tmp_path / "in", stack=True).data[:, 0, 0].tolist() == [0, 1, 2]
    with pytest.raises(images.ResampleError, match="means 3 images"):
        images.read(tmp_path / "in")


@pytest.mark.parametrize("output", [None, "b.nii"])
def test_progress_rises_to_one_and_can_end_the_call(scan, output):
    shares = []
    images.resize(scan, output, scale=3, memory="64K", progress=shares.append)
    assert len(shares) > 4 and shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == 1
    before = listing(Path())
    with pytest.raises(ZeroDivisionError):
        images.resize(scan, output and "c.nii", scale=3, memory="64K", progress=lambda share: 1 / 0)
    assert listing(Path()) == before


def test_calls_from_many_threads(scan):
    def call(size):
        images.resize(scan, f"{size}.nii.gz", size=size, method="cubic")
        return images.resize(nib.load(scan), size=size, method="cubic").get_fdata().T

    with ThreadPoolExecutor(6) as pool:
        for size, result in enumerate(pool.map(call, range(5, 29)), 5):
            record = succeed("resize", scan, "--size", size, "--method", "cubic", "--force")
            np.testing.assert_array_equal(result, load(record["output"]))
            np.testing.assert_array_equal(result, load(f"{size}.nii.gz"))


QUIET = """
import gc, os, signal, sys, threading, warnings
import nibabel, numpy as np, tifffile
from resample_cli import images

def state():
    handlers = signal.getsignal(signal.SIGINT), sys.meta_path[:], gc.get_threshold()
    return dict(os.environ), handlers, np.geterr()

warnings.simplefilter("ignore")
before = state()
os.register_at_fork(before=lambda: print("forked"))
images.resize(sys.argv[1], sys.argv[2] + "/", scale=0.5)
assert state() == before and "SimpleITK" not in sys.modules
"""


def test_a_call_prints_nothing_and_changes_nothing_global(tmp_path):
    for number in range(20):
        save(tmp_path / f"in/{number}.{('nii', 'tif')[number % 2]}", np.ones((5, 6, 7), np.uint8))
    command = [sys.executable, "-c", QUIET, tmp_path / "in", tmp_path / "out"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")
    assert len(listing(tmp_path / "out")) == 20


@pytest.mark.parametrize("output", [None, "b.nii"])
def test_ctrl_c_ends_a_call_and_leaves_nothing(scan, output):
    presses = iter([signal.SIGINT])

    def press(share):
        for number in presses:
            signal.pthread_kill(threading.main_thread().ident, number)

    before = listing(Path())
    with pytest.raises(KeyboardInterrupt):
        images.resize(scan, output, scale=12, memory="64K", progress=press)
    assert listing(Path()) == before


def test_workers_of_a_data_loader(scan):
    torch = pytest.importorskip("torch")
    expected = images.resize(scan, scale=4).data
    with warnings.catch_warnings(action="ignore"):
        loader = torch.utils.data.DataLoader(
            [scan] * 4,
            None,
            num_workers=2,
            timeout=120,
            collate_fn=lambda path: images.resize(path, scale=4).data,
        )
        assert [np.array_equal(each, expected) for each in loader] == [True] * 4
