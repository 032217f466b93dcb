"""A field's nodes come once each, within the memory that is allowed, and damage shows."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from transforms import makers
from transforms.evaluate import all_nodes, read

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.formats.table import open_image
from resample_cli.planning.fingerprint import fingerprint
from resample_cli.transforms import fields

GZIP = {"compression": "gzip", "compression_opts": 1}
STORAGES = {
    "plain.nii": None,
    "packed.nii.gz": None,
    "held.mat": None,
    "plain.h5": ("f8", {}),
    "chunks.h5": ("f4", {"chunks": (101,), **GZIP}),
    "swapped.h5": (">f8", {"chunks": (1000,), **GZIP}),
    "one_chunk.h5": ("f4", {"chunks": True, **GZIP}),
    "shuffled.h5": ("f4", {"chunks": (101,), "shuffle": True, **GZIP}),
}


def stored(rng, path, size=(9, 8, 7)):
    """A field's nodes, and its values as [component, z, y, x]."""
    field = makers.itk_field(rng, size)
    values = np.moveaxis(sitk.GetArrayFromImage(field.GetDisplacementField()), -1, 0)
    makers.save_itk(path, field)
    if storage := STORAGES[path.name]:
        dtype, options = storage
        whole = {"chunks": (values.size,)} if options.get("chunks") is True else {}
        makers.restore_hdf5(path, dtype, **options | whole)
    return read(path).links[0].nodes, values


@pytest.mark.parametrize("name", STORAGES)
@pytest.mark.parametrize("most_bytes", [100, 3000, 1 << 20])
def test_each_value_comes_once(rng, tmp_path, name, most_bytes):
    nodes, values = stored(rng, tmp_path / name)
    visits = np.zeros(values.shape, int)
    for box, block in pickle.loads(pickle.dumps(nodes)).blocks(most_bytes, 2):
        assert block.dtype == nodes.dtype and block.nbytes <= most_bytes
        np.testing.assert_array_equal(block, values[boxes.slices(box)])
        visits[boxes.slices(box)] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("name", ["packed.nii.gz", "plain.h5", "swapped.h5", "one_chunk.h5"])
def test_memory_follows_the_allowance(rng, tmp_path, name):
    nodes, values = stored(rng, tmp_path / name, (56, 56, 56))
    tracemalloc.start()
    try:
        count = sum(block.size for _, block in nodes.blocks(1 << 19, 2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Beside the allowance, a gzip file has a buffer of half a MiB.
    assert count == values.size and peak < 3 << 19 < values.nbytes / 2


def test_scaled_integers(rng, tmp_path):
    image = nib.Nifti1Image(rng.uniform(-5, 9, (4, 5, 6, 1, 3)), np.eye(4), dtype=np.int16)
    image.header.set_intent("vector")
    nib.save(image, tmp_path / "f.nii")
    wanted = nib.load(tmp_path / "f.nii").get_fdata()[..., 0, :].T
    np.testing.assert_allclose(
        all_nodes(read(tmp_path / "f.nii").links[0].nodes), wanted, atol=1e-5
    )


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX", "ZYXS"])
def test_a_field_of_another_format(rng, tmp_path, monkeypatch, axes):
    values, path = rng.uniform(-2, 2, (3, 5, 6, 7)).astype("f4"), tmp_path / "f.ome.tif"
    data = np.moveaxis(values, 0, axes.replace("S", "C").index("C"))
    metadata = {"axes": axes, **{f"PhysicalSize{axis}": 1.0 for axis in "XYZ"}}
    layout = {"planarconfig": "contig"} if axes[-1] == "S" else {}
    tifffile.imwrite(path, data, photometric="minisblack", metadata=metadata, **layout)
    np.testing.assert_array_equal(all_nodes(read(f"positions:{path}").links[0].nodes, 200), values)
    with pytest.raises(ResampleError, match="bare field"):
        read(path)

    def open_as_anatomical(*arguments):
        reader = open_image(*arguments)
        reader.image = replace(reader.image, is_anatomical=True, unit="mm")
        return reader

    # Vectors in a body are what ITK and Slicer store in NRRD and MetaImage.
    monkeypatch.setattr(fields, "open_image", open_as_anatomical)
    (field,) = read(path).links
    assert np.diag(field.mix).tolist() == [-1, -1, 1] and not field.fills_outside


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x55
    path.write_bytes(content)


def test_a_wrong_crc_shows_at_the_end(rng, tmp_path):
    path = tmp_path / "packed.nii.gz"
    stored(rng, path, (30, 30, 30))
    flip_byte(path, -6)
    nodes = read(path).links[0].nodes
    with pytest.raises(ResampleError, match=r"packed\.nii\.gz: its gzip data is damaged"):
        all_nodes(nodes)


@pytest.mark.parametrize("most_bytes", [100, 1 << 20])
@pytest.mark.parametrize("back", [1, 60])
def test_a_damaged_chunk(rng, tmp_path, most_bytes, back):
    path = tmp_path / "chunks.h5"
    stored(rng, path)
    with h5py.File(path) as file:
        dataset = file["TransformGroup/0/TransformParameters"].id
        last = dataset.get_chunk_info(dataset.get_num_chunks() - 1)
    flip_byte(path, last.byte_offset + last.size - back)
    with pytest.raises(ResampleError, match=r"chunks\.h5: .* damaged"):
        all_nodes(read(path).links[0].nodes, most_bytes)


def test_chunks_that_are_raw_or_missing(rng, tmp_path):
    path = tmp_path / "chunks.h5"
    _, values = stored(rng, path)
    with h5py.File(path, "r+") as file:
        dataset = file["TransformGroup/0/TransformParameters"]
        flat = dataset[()]
        dataset.id.write_direct_chunk((101,), flat[101:202].tobytes(), filter_mask=1)
    np.testing.assert_array_equal(all_nodes(read(path).links[0].nodes), values)
    with h5py.File(path, "r+") as file:
        del file["TransformGroup/0/TransformParameters"]
        name = "TransformGroup/0/TransformParameters"
        file.create_dataset(name, flat.shape, "f4", chunks=(101,), **GZIP)[:505] = flat[:505]
    with pytest.raises(ResampleError, match="never written"):
        all_nodes(read(path).links[0].nodes)


@pytest.mark.parametrize("name", ["plain.nii", "chunks.h5"])
def test_a_hash_and_a_reading_follow_the_file(rng, tmp_path, monkeypatch, name):
    stored(rng, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    before = pickle.loads(pickle.dumps(read(name)))
    monkeypatch.chdir("/")
    assert all_nodes(before.links[0].nodes).any()
    assert fingerprint(before.links) == fingerprint(read(tmp_path / name).links)
    os.utime(tmp_path / name, (1, 1))
    assert fingerprint(before.links) != fingerprint(read(tmp_path / name).links)
    with pytest.raises(ResampleError, match="has changed since"):
        all_nodes(before.links[0].nodes)


def test_a_matrix_needs_neither_h5py_nor_nibabel(rng, tmp_path):
    path = makers.save_itk(tmp_path / "t.mat", makers.itk_matrix(rng))
    code = (
        "import sys; from resample_cli.transforms.chain import read_transform;"
        "read_transform('', sys.argv[1]); print({'h5py', 'nibabel'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"
