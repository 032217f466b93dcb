"""A pipe in the place of a file that an input names, which must not be waited for."""

import os

import nibabel as nib
import numpy as np
import pytest
from formats.tiff_support import numbered, ome_image, ome_xml, write_pages
from support import fail, succeed


@pytest.mark.parametrize(("given", "other"), [("a.hdr", "a.img"), ("a.img", "a.hdr")])
def test_a_pipe_as_the_other_half_of_a_pair_is_refused(tmp_path, given, other):
    nib.save(nib.Nifti1Pair(np.ones((2, 2, 2), "uint8"), np.eye(4)), tmp_path / "a.hdr")
    (tmp_path / other).unlink()
    os.mkfifo(tmp_path / other)
    assert f"{other}, is a pipe" in fail("convert", tmp_path / given)


def test_a_pipe_as_a_member_of_an_ome_set_is_refused(tmp_path):
    other = '<TiffData FirstZ="1"><UUID FileName="b.ome.tif">urn:uuid:b</UUID></TiffData>'
    xml = ome_xml(ome_image(f'<TiffData IFD="0"/>{other}', SizeZ=2))
    write_pages(tmp_path / "a.ome.tif", numbered(1), xml)
    os.mkfifo(tmp_path / "b.ome.tif")
    for given in (tmp_path / "a.ome.tif", tmp_path):
        assert "'b.ome.tif', which is a pipe" in fail("convert", given)


def test_a_pipe_as_a_companion_is_not_read(tmp_path):
    xml = ome_xml('<BinaryOnly MetadataFile="a.companion.ome"/>')
    source = write_pages(tmp_path / "a.ome.tif", numbered(1), xml)
    os.mkfifo(tmp_path / "a.companion.ome")
    assert "which is not a file" in succeed("info", source)["warnings"][0]
