"""The fill value stands only for a chunk that the store left out."""

import gzip
import os
import shutil

import numpy as np
import pytest
from formats.nifti_support import read, resampled, voxels
from formats.zarr_support import (
    CODINGS,
    VOLUME,
    chunk_files,
    edited,
    open_reader,
    save,
    serving,
)
from support import fail, random_array, succeed

from resample_cli.core.errors import ResampleError

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("version", ["0.1", "0.2", "0.3", "0.4"])
@pytest.mark.parametrize("separator", "/.")
def test_chunks_are_found_where_no_separator_is_stated(tmp_path, version, separator):
    data = np.full((1, 1, 4, 8, 8), 500, "uint16")
    data[..., :2, :, :] = 0  # The first chunks are left out, so they tell nothing.
    options = {"chunk_key_encoding": {"name": "v2", "separator": separator}}
    entry = {"version": version, "datasets": [{"path": "s0"}]}
    path = save(
        tmp_path / "a.zarr", data, "tczyx", 2, entry=entry, chunks=(1, 1, 2, 4, 4), **options
    )
    with edited(path / "s0/.zarray") as array:
        del array["dimension_separator"]
    with serving(tmp_path) as server:
        for location in (path, f"{server.url}/a.zarr"):
            reader = open_reader(location)
            assert np.array_equal(read(reader)[..., 0], data)
            reader.verify()


@pytest.mark.parametrize("coding", ["zstd", "shards", "v2 fortran"])
@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_link_is_followed_and_one_that_dangles_is_an_error(tmp_path, coding, prefix):
    path = save(tmp_path / "a.zarr", **CODINGS[coding])
    chunk = chunk_files(path)[-1]
    chunk.symlink_to(content := chunk.rename(tmp_path / "content"))
    assert np.array_equal(read(open_reader(f"{prefix}{path}"))[..., 0], VOLUME)
    content.unlink()
    message = fail("up3d", f"{prefix}{path}", "--scale", 1, "-o", tmp_path / "b.nii")
    assert f"{chunk.relative_to(path)} is a link that leads nowhere" in message


@pytest.mark.parametrize("name", ["s0/c/1", "s0/c", "s0/zarr.json", "s0", "zarr.json"])
def test_any_dangling_link_is_named(tmp_path, name):
    path = save(tmp_path / "a.zarr")
    (path / name).rename(tmp_path / "moved")
    (path / name).symlink_to("nowhere")
    assert f"its {name} is a link" in fail("up3d", path, "--scale", 1)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_chunk_that_is_no_file_is_an_error(tmp_path, make):
    path = save(tmp_path / "a.zarr")
    (chunk := chunk_files(path)[0]).unlink()
    make(chunk)
    assert "s0/c/0/0/0" in fail("up3d", path, "--scale", 1)


def test_a_store_that_vanishes_is_not_blank(tmp_path):
    path = save(tmp_path / "a.zarr")
    with serving(tmp_path) as server:
        readers = [open_reader(path), open_reader(f"{server.url}/a.zarr")]
        shutil.rmtree(path)
        for reader in readers:
            with pytest.raises(ResampleError, match="vanished"):
                read(reader)


@pytest.mark.parametrize("coding", ["zstd", "shards", "v2 blosc"])
def test_a_store_without_any_chunk_gets_a_warning(tmp_path, coding):
    path = save(tmp_path / "a.zarr", fill_value=7, **CODINGS[coding])
    *others, last = chunk_files(path)
    for chunk in others:
        chunk.unlink()
    assert succeed("up3d", path, "--scale", 1)["warnings"] == []
    last.unlink()
    output, warnings = resampled("up3d", path, "--scale", 1)
    assert "none of its chunks was found" in warnings and (voxels(output) == 7).all()
    assert len(succeed("pyramid", path, "--levels", 3)["warnings"]) == 1


@pytest.mark.parametrize("coding", ["zstd", "v2 blosc"])
def test_a_blank_part_of_a_store_gets_no_warning(tmp_path, coding):
    data = VOLUME.copy()
    data[:4] = 0
    reader = open_reader(save(tmp_path / "a.zarr", data, **CODINGS[coding]))
    assert not read(reader, (range(2), range(9), range(11), range(1))).any()
    reader.verify()


@pytest.mark.parametrize("options", CODINGS.values(), ids=CODINGS)
def test_a_cut_file_is_damaged_on_every_path(tmp_path, options):
    path = save(tmp_path / "a.zarr", random_array((4, 8, 8), "uint16"), **options)
    chunk = chunk_files(path)[0]
    whole = chunk.read_bytes()
    with serving(tmp_path) as server:
        readers = [open_reader(path), open_reader(f"{server.url}/a.zarr")]
        for length in (0, 9, len(whole) // 2, len(whole) - 1):
            chunk.write_bytes(whole[:length])
            for reader in readers:
                with pytest.raises(ResampleError, match=f"{chunk.relative_to(path)} is damaged"):
                    read(reader)


def test_a_cut_chunk_leaves_no_output(tmp_path):
    path = save(tmp_path / "a.zarr", **CODINGS["v2 fortran"])
    os.truncate(chunk_files(path)[-1], 30)
    assert "damaged" in fail("up3d", path, "--scale", 2)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("change", [-2, 2])
def test_a_sound_chunk_of_another_size_is_damaged(tmp_path, change):
    path = save(tmp_path / "a.zarr", **CODINGS["gzip"])
    chunk_files(path)[0].write_bytes(gzip.compress(bytes(64 + change)))
    assert f"holds {64 + change} bytes, not 64" in fail("up3d", path, "--scale", 1)


@pytest.mark.parametrize(
    "options",
    [CODINGS["gzip"], {"zarr_format": 2, "compressors": {"id": "gzip"}, "order": "F"}],
    ids=["3", "2"],
)
def test_chunks_of_several_gzip_members(tmp_path, options):
    path = save(tmp_path / "a.zarr", **options)
    for chunk in chunk_files(path):
        content = gzip.decompress(chunk.read_bytes())
        chunk.write_bytes(gzip.compress(content[:9]) + gzip.compress(content[9:]))
    assert np.array_equal(read(open_reader(path))[..., 0], VOLUME)
