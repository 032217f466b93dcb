"""--chunks and --ngff."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from files import listing, save
from formats.zarr_support import checked, placements, save_levels
from hypothesis import given
from hypothesis import strategies as st
from support import fail, random_array, succeed

from resample_cli.formats import ome_zarr
from resample_cli.formats.base import WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image

DATA = random_array((10, 40, 50), "uint16")
VERSIONS = pytest.mark.parametrize("version", ["0.4", "0.5"])


def stored(command, source, *options):
    output = source.with_name("out.ome.zarr")
    succeed(command, source, *options, "-o", output, "--force", "--device", "cpu")
    return checked(output)


@VERSIONS
@pytest.mark.parametrize(
    ("asked", "chunk"),
    [((8,), (8, 8, 8)), ((32, 16), (1, 16, 32)), ((7, 9, 3), (3, 9, 7)), ((9999,), DATA.shape)],
)
def test_chunks_are_given_x_first(tmp_path, version, asked, chunk):
    source = save(tmp_path / "a.nii", DATA)
    (array,), _ = stored("convert", source, "--chunks", *asked, "--ngff", version)
    assert array.chunks == chunk and np.array_equal(array[...], DATA)
    assert (array.shards is None) == (version == "0.4")


@VERSIONS
def test_a_pyramid_goes_on_until_a_level_fits_the_chunk(tmp_path, version):
    source = save(tmp_path / "a.nii", DATA)
    expected, _ = stored("pyramid", source, "--levels", 4)
    expected = [array[...] for array in expected]
    arrays, _ = stored("pyramid", source, "--chunks", 8, "--ngff", version)
    assert [array.shape[-1] for array in arrays] == [50, 25, 13, 7]
    assert all(map(np.array_equal, arrays, expected))


@pytest.mark.parametrize(
    ("size", "chunks", "cause"), [(2000, 2000, "lower --chunks"), (2000, 2, "raise --chunks")]
)
def test_absurd_chunks_are_refused(tmp_path, size, chunks, cause):
    source = save(tmp_path / "a.nii", DATA)
    options = "--size", size, "--chunks", chunks, "-o", tmp_path / "b.ome.zarr"
    assert cause in fail("resize", source, *options) and listing(tmp_path) == ["a.nii"]


@given(st.tuples(*[st.integers(1, 5000)] * 3), st.tuples(*[st.integers(11, 200)] * 3))
def test_shards_suit_any_chunks(size, chunks):
    image = Image("ZYXS", (*size[::-1], 1), np.dtype("uint16"), 3)
    grids = [OutputGrid.of_source(size, np.eye(4))]
    options = WriteOptions(".ome.zarr", chunks=chunks)
    (array,) = ome_zarr.plan_output(image, grids, options, pytest.fail).arrays
    assert array.stored_chunk[::-1] == tuple(np.minimum(chunks, size))
    assert not np.mod(array.stored_shard, array.stored_chunk).any()
    assert math.prod(array.stored_shard) * 2 <= 16 << 20
    assert math.prod(array.stored_shard) // math.prod(array.stored_chunk) <= 4096


def test_flat_chunks_share_a_shard(tmp_path):
    (array,), _ = stored("convert", save(tmp_path / "a.nii", DATA), "--chunks", 64, 64)
    assert (array.chunks, array.shards) == ((1, 40, 50), (10, 40, 50))


@pytest.mark.parametrize(
    ("choice", "codec"), [(None, "blosc"), ("zstd", "zstd"), ("deflate", "gzip"), ("none", None)]
)
def test_version_0_4_has_nested_chunks_in_any_codec(tmp_path, choice, codec):
    data = DATA.copy()
    data[:, :, 32:] = 0
    options = "--ngff", 0.4, "--chunks", 32, *(("--compress", choice) if choice else ())
    (array,), ome = stored("convert", save(tmp_path / "a.nii", data), *options)
    assert np.array_equal(array[...], data) and ome["multiscales"][0]["version"] == "0.4"
    store = tmp_path / "out.ome.zarr"
    names = [name for name in listing(store) if (store / name).is_file()]
    assert names == [".zattrs", ".zgroup", "0/.zarray", "0/0/0/0", "0/0/1/0"]
    assert (json.loads((store / "0/.zarray").read_text())["compressor"] or {}).get("id") == codec


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_version_0_4_keeps_every_kind_of_value(tmp_path, dtype):
    data = random_array((2, 3, 4), dtype)
    source = save_levels(tmp_path / "a.zarr", {"0": (data, [1, 1, 1])})
    assert stored("convert", source, "--ngff", 0.4)[0][0][...].tobytes() == data.tobytes()


@pytest.mark.parametrize(
    "job", ["resize --scale 0.7", "up3d --scale 2", "upfirdn --filter box --down 2", "pyramid"]
)
def test_both_versions_say_the_same(tmp_path, job):
    window = {"min": 0, "max": 9, "start": 1, "end": 5}
    extra = {"omero": {"channels": [{"color": "00FF00", "window": window}] * 2}, "image-label": {}}
    levels = {"0": (DATA.reshape(2, 5, 40, 50), [1, 3, 2, 1], [0, 4, 5, 6])}
    source = save_levels(tmp_path / "a.zarr", levels, "czyx", [None, *["meter"] * 3], ome=extra)
    command, *options = *job.split(), "--chunks", 32
    arrays, new = stored(command, source, *options)
    expected = [array[...] for array in arrays]
    arrays, old = stored(command, source, *options, "--ngff", 0.4)
    assert len(arrays) == len(expected) and all(map(np.array_equal, arrays, expected))
    assert placements(old) == placements(new)
    assert old["omero"]["channels"] == new["omero"]["channels"]
    assert old["image-label"] == {"version": "0.4"}
    ngff = pytest.importorskip("ngff_zarr")
    image = ngff.from_ngff_zarr(str(tmp_path / "out.ome.zarr")).images[0]
    assert np.array_equal(image.data.compute(), expected[0])


def test_version_0_4_keeps_to_the_budget(tmp_path):
    source = save(tmp_path / "a.nii", random_array((16, 128, 128), "uint16"))
    options = "--ngff", 0.4, "--chunks", 64, "--memory", "16M"
    stored("convert", source, *options)  # This imports the libraries.
    tracemalloc.start()
    try:
        succeed("up3d", source, "--scale", 8, *options, "-o", tmp_path / "b.ome.zarr")
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
