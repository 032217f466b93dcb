"""An image of several files is one input."""

import subprocess
import sys

import pytest
from formats.tiff_support import (
    OME_START,
    numbered,
    ome_image,
    ome_xml,
    plane_numbers,
    rewritten,
    write_pages,
)
from support import fail, succeed

from resample_cli.formats.table import one_path_for_each_image

COMPANION = "set.companion.ome"


def write_set(folder, images, style, extension=".ome.tif"):
    """A file for each plane, where `images` lists the numbers of each image's planes.

    Each file holds the XML ("whole"), points to a companion ("pointer"), or has none ("bare").
    """
    entry = '<TiffData FirstZ="{}" PlaneCount="1">'
    entry += '<UUID FileName="p{n}{}">urn:uuid:{n}</UUID></TiffData>'
    elements = [
        ome_image(
            "".join(entry.format(z, extension, n=n) for z, n in enumerate(planes)),
            SizeZ=len(planes),
        )
        for planes in images
    ]
    if style != "whole":
        (folder / COMPANION).write_text(ome_xml(*elements, uuid="set"))
    for n in (n for planes in images for n in planes):
        pointer = f'{OME_START.format(n)}<BinaryOnly MetadataFile="{COMPANION}"/></OME>'
        description = {"whole": ome_xml(*elements, uuid=n), "pointer": pointer}.get(style)
        write_pages(folder / f"p{n}{extension}", numbered(n + 1)[n:], description)


def kept(folder, names=None):
    paths = [str(folder / name) for name in names or sorted(p.name for p in folder.iterdir())]
    return [path.removeprefix(f"{folder}/") for path in one_path_for_each_image(paths)]


@pytest.mark.parametrize(
    ("images", "style", "extension", "expected"),
    [
        ([[0, 1, 2]], "whole", ".ome.tif", ["p0.ome.tif"]),
        ([[0, 1, 2]], "whole", ".tif", ["p0.tif"]),
        ([[0, 1, 2]], "pointer", ".ome.tif", [COMPANION]),
        ([[0, 1, 2]], "bare", ".tif", [COMPANION]),
        ([[0, 1], [2, 3]], "whole", ".ome.tif", ["p0.ome.tif", "p2.ome.tif"]),
        ([[0, 1], [2, 3]], "pointer", ".ome.tif", ["p0.ome.tif", "p2.ome.tif"]),
        ([[0], [1]], "whole", ".ome.tif", ["p0.ome.tif", "p1.ome.tif"]),
    ],
)
def test_each_image_keeps_one_path(tmp_path, images, style, extension, expected):
    write_set(tmp_path, images, style, extension)
    write_pages(tmp_path / "z.ome.tif", numbered(1), ome_xml(ome_image()))
    assert kept(tmp_path) == [*expected, "z.ome.tif"]


def test_only_listed_files_stand_for_a_set(tmp_path):
    write_set(tmp_path, [[0, 1, 2]], "pointer")
    assert kept(tmp_path, ["p2.ome.tif", "p1.ome.tif"]) == ["p2.ome.tif"]


def test_files_with_faults_are_kept_to_report_them(tmp_path):
    write_set(tmp_path, [[0, 1]], "pointer")
    (tmp_path / COMPANION).write_text("<OME")
    (tmp_path / "empty.tif").touch()
    names = ["empty.tif", "gone.tif", "p0.ome.tif", "p1.ome.tif", COMPANION]
    assert kept(tmp_path, names) == names


def test_a_header_stands_for_its_pair(tmp_path):
    names = ["a.img", "a.HDR", "b.img.gz", "c.hdr.gz", "c.img.gz", "c.nii"]
    assert kept(tmp_path, names) == ["a.HDR", "b.img.gz", "c.hdr.gz", "c.nii"]


def test_plain_files_are_told_apart_without_being_parsed(tmp_path):
    paths = [str(write_pages(tmp_path / f"{n}.tif", numbered(1))) for n in range(3)]
    code = (
        "import sys; from resample_cli.formats.table import one_path_for_each_image as sift;"
        "print(len(sift(sys.argv[1:])), {'tifffile', 'xml.etree'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "3 set()\n"


@pytest.mark.parametrize("style", ["pointer", "bare"])
def test_a_companion_is_an_input(tmp_path, style):
    write_set(tmp_path, [[0, 1], [2, 3, 4]], style)
    companion = tmp_path / COMPANION
    record = succeed("up3d", companion, "--scale", 1, "--series", 1)
    assert record["output"].endswith("set_up3d.ome.tif")
    assert (plane_numbers(record), record["warnings"]) == (("Z", [2, 3, 4]), [])
    assert "--series" in rewritten(companion)["warnings"]
    overwrite = ("-o", tmp_path / "p1.ome.tif", "--force")
    assert "would replace the input" in fail("up3d", companion, "--scale", 1, *overwrite)
    (tmp_path / "p0.ome.tif").unlink()
    assert "'p0.ome.tif', which is missing" in fail("up3d", companion, "--scale", 1, "--force")


def test_a_set_is_a_stack_already(tmp_path):
    write_set(tmp_path, [[0, 1, 2]], "whole")
    assert plane_numbers(rewritten(tmp_path / "p0.ome.tif", "--stack")) == ("Z", [0, 1, 2])
