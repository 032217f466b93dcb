"""A small part of a large TIFF costs little, and damage in the rest is still found when read."""

import numpy as np
import pytest
import tifffile
from files import load
from formats.test_tiff_faults import overwrite, relink
from formats.tiff_support import ome_image, ome_xml, write_pages
from support import fail, random_array, succeed

from resample_cli.formats import raw
from resample_cli.formats.tiff import chain, directories, pixels

LONG_STACK = random_array((1500, 6, 8), "uint16")
NAMED = {"metadata": {"axes": "ZYX"}}


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.mark.parametrize(
    ("how", "most_links"),
    [
        ({"metadata": None}, 200),
        ({}, 200),
        ({"imagej": True, **NAMED}, 200),
        ({"ome": True, **NAMED}, 200),
        # Where directories lie at uneven steps, only their chain tells how many there are.
        ({"compression": "lzw", **NAMED}, 1510),
    ],
)
def test_a_few_slices_need_few_directories(tmp_path, monkeypatch, how, most_links):
    data = LONG_STACK >> np.arange(1500, dtype="uint16")[:, None, None] % 16
    tifffile.imwrite(source := tmp_path / "in.tif", data, **how)
    links = counted(monkeypatch, chain.DirectoryChain, "link_at")
    located = counted(monkeypatch, directories.Directories, "located")
    frames = counted(monkeypatch, tifffile.TiffFrame, "__init__")
    record = succeed("convert", source, "--crop", ":", ":", "1000:1003", "--device", "cpu")
    assert len(links) <= most_links and len(located) <= 4 and len(frames) <= 4
    monkeypatch.undo()
    np.testing.assert_array_equal(load(record["output"]), data[1000:1003])


@pytest.mark.parametrize(("how", "segments"), [({"tile": (32, 32)}, 4), ({"rowsperstrip": 16}, 2)])
def test_a_window_decodes_only_its_own_segments(tmp_path, monkeypatch, how, segments):
    data = random_array((20, 256, 256), "uint8")
    tifffile.imwrite(source := tmp_path / "in.tif", data, compression="zlib", **how)
    decoded = counted(monkeypatch, pixels.DecodedPixels, "_decode_into_place")
    record = succeed("convert", source, "--crop", "60:70", "90:100", "7:9")
    assert len(decoded) == 2 * segments
    np.testing.assert_array_equal(load(record["output"]), data[7:9, 90:100, 60:70])


def test_a_window_reads_only_its_own_rows(tmp_path, monkeypatch):
    tifffile.imwrite(source := tmp_path / "in.tif", shape=(9000, 20000), dtype="uint8")
    reads = counted(monkeypatch, raw, "_read_runs")
    succeed("convert", source, "--crop", "5000:5010", "4000:4020")
    assert sum(given[-1].nbytes for given in reads) == 200


def test_a_few_slices_of_a_set_open_few_files(tmp_path, monkeypatch):
    entry = '<TiffData FirstZ="{0}"><UUID FileName="s{0}.ome.tif">urn:uuid:{0}</UUID></TiffData>'
    image = ome_image("".join(map(entry.format, range(40))), SizeZ=40)
    for z in range(40):
        write_pages(tmp_path / f"s{z}.ome.tif", LONG_STACK[z : z + 1], ome_xml(image, uuid=z))
    command = "convert", tmp_path / "s0.ome.tif", "-o", tmp_path / "out.tif", "--force"
    np.testing.assert_array_equal(load(succeed(*command)["output"]), LONG_STACK[:40])
    opened = counted(monkeypatch, directories.Directories, "__init__")
    succeed(*command, "--crop", ":", ":", "20:22")
    assert {path.name for _, path in opened} == {f"s{z}.ome.tif" for z in (0, 20, 21, 39)}


def test_the_end_of_an_even_run_of_pages_is_found(tmp_path):
    planes = [*LONG_STACK[:300], *np.ones((90, 3, 3), "uint8"), *LONG_STACK[300:500]]
    source = write_pages(tmp_path / "in.tif", planes)
    assert succeed("info", source)["series"] == [[8, 6, 500], [3, 3, 90]]
    record = succeed("convert", source, "--memory", "16K")
    np.testing.assert_array_equal(load(record["output"]), LONG_STACK[:500])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: relink(path, 201, None), "page 201 does not lead"),
        (lambda path: relink(path, 399, 70), "loop"),
        (lambda path: overwrite(path, 201, PhotometricInterpretation=0), "page 201"),
        (lambda path: overwrite(path, 201, StripOffsets=1 << 30), "plane 201 lies past"),
    ],
)
def test_damage_amid_a_long_stack_is_found(tmp_path, damage, cause):
    damage(source := write_pages(tmp_path / "in.tif", LONG_STACK[:400]))
    assert cause in fail("convert", source)
