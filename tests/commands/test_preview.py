import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile
from files import listing, nifti, save
from nibabel.affines import from_matvec
from support import fail, random_array, run, succeed

from resample_cli.preview import pictures


@pytest.fixture
def panels(monkeypatch):
    """The images of the last picture, by their titles."""
    found, save_figure = {}, pictures.save

    def recording(figure, *arguments):
        found.update({axes.get_title(): axes.images[0] for axes in figure.axes})
        save_figure(figure, *arguments)

    monkeypatch.setattr(pictures, "save", recording)
    return found


@pytest.mark.parametrize("memory", ["4K", "1G"])
def test_middle_planes_in_true_proportions_and_one_window(tmp_path, panels, memory):
    data = (random_array((5, 21, 31), "float32") > 0) * np.float32(100)
    source = save(tmp_path / "a.nii.gz", data, np.diag([1, 2, 7, 1]))
    options = "--filter", 1, "--gain", 0.5, "--memory", memory, "--preview", tmp_path / "a.png"
    assert succeed("upfirdn", source, *options)["warnings"] == []
    assert PIL.Image.open(tmp_path / "a.png").format == "PNG"
    for plane, values, extent in [
        ("axial", data[2], [0, 31, 0, 42]),
        ("coronal", data[:, 10], [0, 31, 0, 35]),
        ("sagittal", data[:, :, 15], [0, 42, 0, 35]),
    ]:
        np.testing.assert_allclose(panels[f"{plane} before"].get_array()[..., 0], values / 100)
        np.testing.assert_allclose(panels[f"{plane} after"].get_array()[..., 0], values / 200)
        assert list(panels[f"{plane} after"].get_extent()) == extent


def test_the_detail_shows_the_same_place_twice(tmp_path, panels):
    source = save(tmp_path / "a.tif", random_array((200, 300), "uint8"))
    succeed("up3d", source, "--scale", 3, "--preview", tmp_path / "a.png")
    assert set(panels) == {"XY before", "XY after", "detail before", "detail after"}
    before, after = (np.array(panels[f"detail {when}"].get_array()) for when in ("before", "after"))
    assert before.shape == (24, 24, 3)
    np.testing.assert_array_equal(after[1::3, 1::3], before)


def test_labels_get_colours(tmp_path, panels):
    source = save(tmp_path / "a.tif", np.arange(12, dtype=np.uint8).reshape(3, 4))
    succeed("resize", source, "--scale", 2, "--method", "label", "--preview", tmp_path / "a.png")
    colours = np.array(panels["XY before"].get_array()).reshape(12, 3)
    assert len(np.unique(colours, axis=0)) == 12
    assert not colours[0].any() and (np.ptp(colours[1:], axis=1) > 0.5).all()


def test_a_palette_gives_its_own_colours(tmp_path, panels):
    colormap = np.zeros((3, 256), np.uint16)
    colormap[:, :2] = [[65535, 0], [0, 0], [0, 65535]]
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0, 1]], np.uint8), colormap=colormap)
    succeed("up3d", tmp_path / "a.tif", "--scale", 2, "--preview", tmp_path / "a.png")
    assert panels["XY after"].get_array()[0].tolist() == [[1, 0, 0]] * 2 + [[0, 0, 1]] * 2


def test_pictures_for_a_batch_and_in_the_way(tmp_path):
    for name in ("a.nii", "b.nii"):
        save(tmp_path / name, np.ones((1, 1, 1)))
    command = "up3d", tmp_path, "--scale", 2, "-o", f"{tmp_path}/out/", "--preview"
    assert run(*command, tmp_path / "qc/{stem}.png").code == 0
    assert listing(tmp_path / "qc") == ["a.png", "b.png"]
    assert "--force" in fail(*command, tmp_path / "qc/a.png")


@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ("a.png -o out/ --preview {stem}.png", "the input a.png"),
        ("a.png -o out/ --crop-to b.png --preview b.png", "the input b.png"),
        ("a.png b.png --stack -o c.tif --preview ./b.png", "the input b.png"),
        ("a.png -o out/ --preview out/{stem}.png", "the output out/a.png"),
    ],
)
def test_a_picture_replaces_no_image_of_its_run(tmp_path, monkeypatch, options, lost):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png"):
        PIL.Image.new("L", (3, 2), 7).save(name)
    assert lost in fail("up3d", "--scale", 2, "--force", *options.split(), code=2)
    sizes = {name: np.shape(PIL.Image.open(name)) for name in listing(tmp_path)}
    assert sizes == {"a.png": (2, 3), "b.png": (2, 3)}


def test_every_real_file_can_be_drawn(tmp_path, samples, panels, monkeypatch):
    monkeypatch.setattr(pictures, "save", lambda figure, *arguments: None)
    options = "--scale", 0.7, "-o", f"{tmp_path}/", "--preview", tmp_path / "{stem}.png", "--json"
    records = run("resize", samples / "nifti", samples / "tiff", *options).records
    assert len(records) > 40
    assert [w for record in records for w in record["warnings"] if "preview" in w] == []


@pytest.mark.parametrize("name", ["kaiser", "jinc"])
def test_a_filter_is_plotted(tmp_path, name):
    assert run("filter", name, "--up", 3, "--preview", tmp_path / "f.png").code == 0
    assert PIL.Image.open(tmp_path / "f.png").format == "PNG"


def test_the_response_of_a_box_is_a_cosine():
    frequency, decibels = (
        pictures.draw_filter(np.full(2, 0.5), "box", 2).axes[1].lines[0].get_data()
    )
    np.testing.assert_allclose(10 ** (decibels / 20), np.cos(np.pi * frequency), atol=2e-5)


def test_turned_axes_are_paired_by_the_cut_that_they_show(tmp_path, panels):
    source = save(tmp_path / "a.tif", random_array((5, 7, 9), "uint8"))
    options = "--axes", "ZYX", "--orient", "Z,Y,X", "--preview", tmp_path / "a.png"
    succeed("convert", source, *options)
    assert list(panels)[:2] == ["YZ before", "XY after"]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_part_of_a_body_is_drawn_upright_with_its_letters(tmp_path, panels, name):
    data = (random_array((2, 7, 9, 11), "float32") > 0).astype(np.uint8)
    nib.save(nifti(data).as_reoriented([[2, -1], [0, 1], [1, -1]]), source := tmp_path / name)
    options = "--time", 1, "--crop", ":", "2:", ":", "--orient", "LIA"
    succeed("convert", source, *options, "--preview", tmp_path / "a.png")
    part = data[1, :5]
    for plane, values, letters in [
        ("axial", part[2], "LRPA"),
        ("coronal", part[:, 4], "LRIS"),
        ("sagittal", part[:, :, 5], "PAIS"),
    ]:
        for panel in (panels[f"{plane} before"], panels[f"{plane} after"]):
            np.testing.assert_array_equal(panel.get_array()[..., 0], values)
            assert "".join(text.get_text() for text in panel.axes.texts) == letters


@pytest.mark.parametrize("command", ["resize", "warp"])
def test_the_results_edges_are_drawn_over_the_reference(tmp_path, panels, command):
    cube = np.pad(np.full((8, 8, 8), 9, np.uint8), 8)
    like = save(
        tmp_path / "like.nii",
        behind := (random_array((12, 12, 12), "int8") > 0) * 1.0,
        np.diag([2, 2, 2, 1]),
    )
    np.savetxt(tmp_path / "same.txt", np.eye(4))
    options = ["-t", f"ras:{tmp_path}/same.txt"] * (command == "warp")
    options += "--like", like, "--spacing", 1, "--labels", "--preview", tmp_path / "a.png"
    succeed(command, save(tmp_path / "a.nii", cube, from_matvec(np.eye(3), [-0.5] * 3)), *options)
    below, edges = panels["axial: edges over the reference"].axes.images
    np.testing.assert_array_equal(below.get_array()[..., 0], behind[6])
    assert list(edges.get_extent()) == list(below.get_extent()) == [0, 24, 0, 24]
    assert np.flatnonzero(edges.get_array()[12, :, 3]).tolist() == [7, 8, 15, 16]
