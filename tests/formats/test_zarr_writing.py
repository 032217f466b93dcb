import math
import pickle

import numpy as np
import pytest
import tifffile
from formats.nifti_support import (
    RESOURCES,
    affine,
    doubled,
    grid_matrix,
    ramp,
    read,
    resampled,
    save,
)
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, fail, random_array

from resample_cli.core import boxes
from resample_cli.formats import ome_zarr
from resample_cli.formats.base import WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image

zarr = pytest.importorskip("zarr")
models = pytest.importorskip("ome_zarr_models.v05")


def validated(path):
    """The finest array, and the OME attributes."""
    group = zarr.open_group(path, mode="r")
    models.Image.from_zarr(group)
    return group["0"], group.attrs["ome"]


def converted(source, *options, scale=1):
    output, warnings = resampled("up3d", source, "--scale", scale, *options, name="out.ome.zarr")
    return *validated(output), warnings


def placement(ome, level=0):
    scale, translation = ome["multiscales"][0]["datasets"][level]["coordinateTransformations"]
    return scale["scale"], translation["translation"]


def write_box(output, store, level, box, data):
    writer = output.writer(store, level, RESOURCES)
    writer.write(box, data[boxes.slices(box)])
    writer.finish()


def write_store(output, store, data):
    output.begin(store)
    write_box(output, store, 0, boxes.whole(data.shape), data)
    output.complete(store)


def planned(image, factors=(1,), compress=None):
    grids = [
        OutputGrid.of_source(
            tuple(-(-n // factor) for n in image.size_xyz), grid_matrix([factor] * 3)
        )
        for factor in factors
    ]
    options = WriteOptions(".ome.zarr", compress=compress)
    return ome_zarr.plan_output(image, grids, options, pytest.fail)


def test_axes_units_and_names_reach_other_readers(tmp_path):
    data = ramp(2, 3, 2, 5, 6, dtype="uint16")
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 3, "TimeIncrement": 1.5}
    names = ["DAPI", 'caf\xe9 <&> "x"']
    metadata = {"axes": "TZCYX", "Channel": {"Name": names}, **sizes}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata=metadata)
    array, ome, _ = converted(tmp_path / "a.ome.tif", scale=2)
    expected = doubled(data.transpose(0, 2, 1, 3, 4), (2, 3, 4))
    assert np.array_equal(array[...], expected)
    assert placement(ome) == ([1.5, 1, 1.5, 0.1, 0.05], [0, 0, 0.75, 0.05, 0.025])
    assert [channel["label"] for channel in ome["omero"]["channels"]] == names
    ngff = pytest.importorskip("ngff_zarr")
    (image,) = ngff.from_ngff_zarr(str(tmp_path / "out.ome.zarr")).images
    assert np.array_equal(image.data.compute(), expected)
    assert image.axes_units == {"t": "second", "c": None, **dict.fromkeys("zyx", "micrometer")}


@pytest.mark.parametrize(
    ("choice", "codecs"),
    [((), ["blosc"]), (("zstd",), ["zstd"]), (("deflate",), ["gzip"]), (("none",), [])],
)
def test_compress_picks_the_codec(tmp_path, choice, codecs):
    source = save(tmp_path / "a.nii")
    array, _, _ = converted(source, *(("--compress", *choice) if choice else ()))
    assert [codec.to_dict()["name"] for codec in array.compressors] == codecs
    assert array.shards and np.array_equal(array[...], ramp(4, 4, 4).T)


def test_force_replaces_only_a_store(tmp_path):
    source, output = save(tmp_path / "a.nii"), tmp_path / "out.ome.zarr"
    output.mkdir()
    (output / "notes.txt").write_text("kept")
    assert "no Zarr store" in fail("up3d", source, "--scale", 2, "-o", output, "--force")
    assert (output / "notes.txt").read_text() == "kept"
    output.rename(tmp_path / "other")
    assert [converted(source, scale=scale)[0].shape[0] for scale in (2, 1)] == [8, 4]
    assert {path.name for path in tmp_path.iterdir()} == {"a.nii", "other", "out.ome.zarr"}


def test_lzw_is_refused(tmp_path):
    options = ("--compress", "lzw", "-o", tmp_path / "b.ome.zarr")
    assert "no lzw" in fail("up3d", save(tmp_path / "a.nii"), "--scale", 2, *options)


def test_samples_become_channels(tmp_path):
    data = random_array((5, 6, 3), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    array, ome, _ = converted(tmp_path / "a.tif")
    assert np.array_equal(array[...], data.transpose(2, 0, 1))
    assert [(c["label"], c["color"]) for c in ome["omero"]["channels"]] == [
        ("red", "FF0000"),
        ("green", "00FF00"),
        ("blue", "0000FF"),
    ]


def test_what_the_format_cannot_hold_is_said(tmp_path):
    grid = affine((-1, 2, 3), (4, 5, 6))
    source = save(tmp_path / "a.nii", sform=grid, scl_slope=0.5, scl_inter=-3, descrip=b"note")
    array, ome, warnings = converted(source)
    assert np.array_equal(array[...], ramp(4, 4, 4).T * 0.5 - 3)
    assert placement(ome) == ([3, 2, 1], [6, 5, 4])
    assert "flipped" in warnings and "float32" in warnings and "description" in warnings


def test_a_store_keeps_its_own_metadata(tmp_path):
    converted(save(tmp_path / "a.nii", ramp(4, 4, 4, 2), intent_code=1002))
    source = (tmp_path / "out.ome.zarr").rename(tmp_path / "a.ome.zarr")
    group = zarr.open_group(source)
    old = group.attrs["ome"]
    window = {"min": 0, "max": 99, "start": 5, "end": 50}
    old["omero"] = {"channels": [{"label": "GFP", "color": "00FF00", "window": window}]}
    old["omero"]["channels"][0]["active"] = False
    old["image-label"]["colors"] = [{"label-value": 1, "rgba": [1, 2, 3, 255]}]
    old["multiscales"][0]["name"] = "embryo"
    old["multiscales"][0]["axes"][0]["unit"] = "minute"
    group.attrs.update(ome=old, stage={"well": "A1"})
    _, new, warnings = converted(source, scale=2)
    assert not warnings
    assert placement(new) == ([1, 0.5, 0.5, 0.5], [0, -0.25, -0.25, -0.25])
    for ome in (old, new):
        del ome["multiscales"][0]["datasets"]
    assert new == old
    output = zarr.open_group(tmp_path / "out.ome.zarr")
    assert output.attrs["stage"] == {"well": "A1"}
    models.ImageLabel.from_zarr(output)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool", "complex64"])
def test_every_type_keeps_its_bits(tmp_path, dtype):
    data = random_array((3, 4, 5, 1), dtype)
    write_store(planned(Image("ZYXS", data.shape, data.dtype, 3)), tmp_path, data.copy())
    assert validated(tmp_path)[0][...].tobytes() == data.tobytes()


def test_levels_are_built_shard_by_shard_in_any_order(tmp_path):
    image = Image("CZYXS", (2, 65, 130, 3, 2), np.dtype("float32"), 3)
    output = pickle.loads(pickle.dumps(planned(image, factors=(1, 2))))
    output.begin(tmp_path)
    volumes = [random_array(level.image.shape, "float32") for level in output.levels]
    volumes[0][0, :64, :128], volumes[0][1, 64:] = -0.0, 0.0
    for number, (level, data) in enumerate(zip(output.levels, volumes, strict=True)):
        for box in reversed(list(boxes.cut(boxes.whole(data.shape), level.block))):
            write_box(output, tmp_path, number, box, data)
        output.begin(tmp_path)  # as a resumed run does
        assert read(output.reader(tmp_path, number)).tobytes() == data.tobytes()
    assert "ome" not in zarr.open_group(tmp_path).attrs
    output.complete(tmp_path)
    array, ome = validated(tmp_path)
    assert array[...].tobytes() == np.moveaxis(volumes[0], -1, 1).tobytes()
    assert placement(ome, level=1) == ([1, 2, 2, 2], [0, 0.5, 0.5, 0.5])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "zarr.json"]
    assert not (tmp_path / "0/c/3/1").exists()


def test_one_box_may_hold_many_shards(tmp_path):
    data = np.zeros((65, 300, 260, 1), "uint64")
    data[::8, ::37, ::41] = random_array((9, 9, 7, 1), "uint64")
    output = planned(Image("ZYXS", data.shape, data.dtype, 3))
    assert all(np.less(output.levels[0].block, data.shape)[:3])
    write_store(output, tmp_path, data)
    assert np.array_equal(validated(tmp_path)[0][...], data[..., 0])


@given(st.tuples(*[st.integers(1, 300) | st.integers(1, 10**5)] * 3), st.sampled_from(INTEGERS))
def test_shards_are_modest_and_made_of_whole_chunks(shape, dtype):
    output = planned(Image("ZYXS", (*shape, 1), np.dtype(dtype), 3))
    (level,), (array,) = output.levels, output.arrays
    assert math.prod(array.stored_shard) * np.dtype(dtype).itemsize <= 16 << 20
    assert not np.mod(array.stored_shard, array.stored_chunk).any()
    assert level.block[:3] == tuple(np.minimum(array.stored_shard, shape))
    assert ome_zarr.chunk_xyz(level.image, WriteOptions(".ome.zarr"))[::-1] == tuple(
        np.minimum(array.stored_chunk, shape)
    )
