import json
import sys

import nibabel as nib
import numpy as np
import pytest
from formats.nifti_support import affine, ramp, read, resampled, voxels
from formats.outcomes import result_or_message
from formats.zarr_support import CODINGS, VOLUME, open_reader, save
from hypothesis import given
from hypothesis import strategies as st
from support import fail, succeed

from resample_cli.core import boxes
from resample_cli.formats.table import store_format

zarr = pytest.importorskip("zarr")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "shards"), [("0.4", None), ("0.5", None), ("0.5", 2)])
def test_stores_from_ngff_zarr(tmp_path, version, shards):
    ngff = pytest.importorskip("ngff_zarr")
    data = ramp(2, 3, 6, 8, 10, dtype="uint16")
    image = ngff.to_ngff_image(
        data,
        dims=list("tczyx"),
        scale={"t": 500, "c": 1, "z": 2, "y": 0.5, "x": 250},
        translation={"t": 0, "c": 0, "z": 30, "y": 20, "x": 10_000},
        axes_units={"t": "millisecond", "z": "micrometer", "y": "micrometer", "x": "nanometer"},
    )
    levels = ngff.to_multiscales(image, scale_factors=[], chunks=4)
    ngff.to_ngff_zarr(str(tmp_path / "a.ome.zarr"), levels, version, chunks_per_shard=shards)
    output, _ = resampled("up3d", tmp_path / "a.ome.zarr", "--scale", 1)
    assert np.array_equal(voxels(output), data.transpose(4, 3, 2, 0, 1))
    assert np.allclose(nib.load(output).affine, affine((0.25, 0.5, 2), (10, 20, 30)))
    assert nib.load(output).header["pixdim"][4] == 0.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", CODINGS.values(), ids=CODINGS)
def test_any_box_of_any_coding(tmp_path, options):
    data = VOLUME.copy()
    data[:, :8, :8], data[:2, :4, 8:] = 7, 7  # whole shards, and a lone chunk, are left out
    reader = open_reader(save(tmp_path / "a.zarr", data, fill_value=7, **options))
    assert reader.chunk == (2, 4, 4, 1)
    rng = np.random.default_rng(0)
    spans = [[range(*sorted(rng.choice(n + 1, 2, False))) for n in data.shape] for _ in range(5)]
    for box in [boxes.whole(data.shape), *spans]:
        assert np.array_equal(read(reader, (*box, range(1)))[..., 0], data[boxes.slices(box)])


@given(st.permutations("czyx"))
def test_axes_in_any_order(tmp_path_factory, names):
    data = ramp(2, 3, 4, 5)
    stored = data.transpose(["czyx".index(name) for name in names])
    path = save(tmp_path_factory.mktemp("order") / "a.zarr", stored, names, chunks=(5, 5, 5, 3))
    assert np.array_equal(read(open_reader(path))[..., 0], data)


def test_the_entrys_transformations_apply_after_the_levels(tmp_path):
    def moves(scale, translation):
        steps = [{"type": "scale", "scale": scale}]
        steps.append({"type": "translation", "translation": translation})
        return {"coordinateTransformations": steps}

    entry = {"datasets": [{"path": "s0", **moves([1, 2, 3], [4, 5, 6])}]}
    path = save(tmp_path / "a.zarr", entry=entry | moves([10, 10, 10], [1, 1, 1]))
    assert np.array_equal(open_reader(path).image.affine, affine((30, 20, 10), (61, 51, 41)))


def test_a_bare_scale_of_1_is_no_calibration(tmp_path):
    source = save(tmp_path / "a.zarr")
    assert "--input-spacing" in fail("resize", source, "--spacing", 1)
    record = succeed("resize", source, "--spacing", "1um", "--input-spacing", "2um")
    assert (record["shape"], record["unit"]) == ([22, 18, 10], "um")
    assert record["output"].endswith("a_resize.ome.zarr")


def test_axes_turn_slices_into_channels(tmp_path):
    image = open_reader(save(tmp_path / "a.zarr"), axes="CYX").image
    assert (image.axes, image.shape, image.spatial_rank) == ("CZYXS", (5, 1, 9, 11, 1), 2)


def test_numbered_images_are_series(tmp_path):
    path = tmp_path / "a.zarr"
    zarr.create_group(path, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for number in range(2):
        save(path / str(number), VOLUME + number, zarr_format=2)
    assert "--series" in resampled("up3d", path, "--scale", 1)[1]
    output, _ = resampled("up3d", path, "--scale", 1, "--series", 1)
    assert np.array_equal(voxels(output), VOLUME.T + 1)
    assert "0 to 1" in fail("up3d", path, "--scale", 1, "--series", 2)


def test_labels_inside_a_store(tmp_path):
    path = save(tmp_path / "a.ome.zarr")
    zarr.create_group(path / "labels", attributes={"ome": {"labels": ["cells"]}})
    cells = save(path / "labels" / "cells", ome={"image-label": {}})
    assert "labels/NAME" in resampled("up3d", path, "--scale", 1)[1]
    assert succeed("resize", cells, "--scale", 2, "-o", tmp_path / "b.nii")["method"] == "label"


@pytest.mark.parametrize(
    ("ome", "message"),
    [
        ({"version": "0.6"}, "0.6"),
        ({"multiscales": []}, "multiscales"),
        ({"multiscales": [], "plate": {}}, "plate"),
        ({"multiscales": [{}]}, "'datasets' is missing"),
        ({"multiscales": [{"datasets": [{"path": "s9"}]}]}, "'s9' is missing"),
        ({"multiscales": [{"datasets": [{"path": "s0"}], "axes": ["y", "x"]}]}, "2 axes"),
        ({"omero": {"channels": [{"window": [1]}]}}, "metadata cannot be read"),
        ({"multiscales": 5}, "metadata cannot be read"),
    ],
)
def test_unusable_metadata_is_named(tmp_path, ome, message):
    assert message in fail("up3d", save(tmp_path / "a.zarr", ome=ome), "--scale", 2)


ODD_VALUES = st.sampled_from([None, 0, -1, 1e308, 2**40, "", "x", [], [0], [[]], {}, True])


def places(document):
    """Every container in a JSON document, with each of its keys."""
    keys = document if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


@given(
    st.sampled_from(["zarr.json", "zarr.json", "s0/zarr.json"]),
    st.integers(0, 999),
    ODD_VALUES,
    st.sampled_from([".ome.zarr", ".tif", ".nii"]),
)
def test_any_metadata_gives_a_result_or_a_message(tmp_path_factory, name, place, value, extension):
    channel = {"label": "a", "window": {"min": 0}}
    ome = {"omero": {"channels": [channel], "rdefs": {"defaultZ": 1}}, "image-label": {}}
    axes = [{"name": name, "type": "space", "unit": "meter"} for name in "zyx"]
    path = tmp_path_factory.mktemp("odd") / "a.zarr"
    save(path, VOLUME[:2, :2, :2], ome=ome, entry={"name": "a", "axes": axes})
    document = json.loads((path / name).read_text())
    found = list(places(document))
    holder, key = found[place % len(found)]
    holder[key] = value
    (path / name).write_text(json.dumps(document))
    result_or_message(path, extension)


@pytest.mark.parametrize(
    "codec", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}]}]
)
def test_pickled_chunks_are_refused(tmp_path, codec):
    metadata = save(tmp_path / "a.zarr", zarr_format=2) / "s0" / ".zarray"
    pickled = json.loads(metadata.read_text()) | codec
    metadata.write_text(json.dumps(pickled))
    assert "are pickled" in fail("up3d", tmp_path / "a.zarr", "--scale", 2)


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    path = save(tmp_path / "a.zarr")
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert store_format(path) and not store_format(tmp_path)
    assert "resample-cli[zarr]" in fail("up3d", path, "--scale", 2)
