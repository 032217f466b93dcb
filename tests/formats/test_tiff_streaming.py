"""The TIFF reader on any box, and the writer on any run."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow
from support import random_array

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.formats import tiff
from resample_cli.formats.base import ReadOptions, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.tiff import pixels, plan

GREY = {"photometric": "minisblack"}
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}
# Each gives the stored axes, the type, and how tifffile writes it.
STORAGES = {
    "one strip": ("ZYX", "uint16", GREY),
    "big-endian strips": ("ZYX", "int32", {**GREY, "byteorder": ">", "rowsperstrip": 5}),
    "big-endian complex": ("ZYX", "complex64", {**GREY, "byteorder": ">"}),
    "raw tiles": ("ZYX", "float32", {**GREY, "tile": (16, 16)}),
    "raw column of tiles": ("ZYX", "uint8", {**GREY, "tile": (16, 48)}),
    "volume tiles": ("ZYX", "uint8", {**GREY, "tile": (2, 16, 16), "volumetric": True}),
    "deflated volume": (
        "ZYX",
        "uint8",
        {**GREY, "tile": (2, 16, 16), "volumetric": True, "compression": "zlib"},
    ),
    "deflate": ("ZYX", "uint16", {**GREY, "compression": "zlib", "rowsperstrip": 8}),
    "lzw tiles": ("ZYX", "int16", {**GREY, "compression": "lzw", "predictor": 2, "tile": (16, 32)}),
    "zstd floats": ("ZYX", "float64", {**GREY, "compression": "zstd", "predictor": 3}),
    "packbits": ("ZYX", "uint8", {**GREY, "compression": "packbits", "bigtiff": True}),
    "lzma": ("ZYX", "uint64", {**GREY, "compression": "lzma"}),
    "png": ("ZYXS", "uint8", {"photometric": "rgb", "compression": "png"}),
    "bits": ("ZYX", "bool", GREY),
    "deflated bits": ("ZYX", "bool", {**GREY, "compression": "zlib", "rowsperstrip": 7}),
    "colour": ("ZYXS", "uint8", {"photometric": "rgb"}),
    "planar": ("ZSYX", "uint16", PLANAR),
    "planar tiles": ("ZSYX", "uint8", {**PLANAR, "tile": (16, 16), "compression": "zlib"}),
    "imagej": ("TZCYX", "uint16", {"imagej": True}),
    "one directory": ("ZYX", "float32", {"imagej": True, "truncate": True}),
    "ome": ("CZTYX", "uint16", {**GREY, "ome": True, "compression": "zlib"}),
    "transposed": ("XYZ", "uint8", GREY),
    "channels last": ("ZYXC", "uint8", GREY),
}
LENGTHS = {"T": 2, "Z": 5, "C": 2, "Y": 37, "X": 43, "S": 3}


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(3) as executor:
        yield executor


def noise(shape, dtype):
    return random_array(shape, "uint8") > 127 if dtype == "bool" else random_array(shape, dtype)


def opened(path):
    return closing(tiff.open_reader(str(path), ReadOptions(), pytest.fail))


def read(reader, box, resources):
    out = np.empty(boxes.shape_of(box), reader.image.dtype)
    reader.read(box, out, resources)
    return out


def planned(source, compress=None):
    options = WriteOptions(".tif", compress=compress)
    return tiff.plan_output(
        source, [OutputGrid.of_source(source.size_xyz, np.eye(4))], options, pytest.fail
    )


def write(output, path, data, resources, most):
    block = (*boxes.contiguous_block(data.shape[:-1], most), data.shape[-1])
    with closing(output.writer(path, 0, resources)) as writer:
        for box in boxes.cut(boxes.whole(data.shape), block):
            run = data[boxes.slices(box)].copy()
            writer.write(box, run)
            run[...] = 0  # the pipeline reuses its buffers
        writer.finish()


@pytest.mark.parametrize("storage", STORAGES)
def test_any_box_is_read_rightly(storage, tmp_path, pool):
    axes, dtype, options = STORAGES[storage]
    data = noise([LENGTHS[axis] for axis in axes], dtype)
    tifffile.imwrite(tmp_path / "in.tif", data, metadata={"axes": axes}, **options)
    rng = np.random.default_rng(1)
    with opened(tmp_path / "in.tif") as reader:
        image = reader.image
        axes = axes.replace("XC", "XS")
        expected = data.transpose([axes.index(a) for a in image.axes if a in axes])
        expected = expected.reshape(image.shape)
        for scratch in [1 << 20, 5000, 1] * 8:
            ends = [sorted(rng.choice(n + 1, 2, replace=False)) for n in image.shape[:-1]]
            box = (*(range(*pair) for pair in ends), range(image.shape[-1]))
            got = read(reader, box, Resources(pool, 3, scratch))
            np.testing.assert_array_equal(got, expected[boxes.slices(box)])


def test_pages_with_gaps_between_them_are_read(tmp_path, pool):
    data = noise((9, 6, 7), "uint8")
    first, *rest = map(Pillow.fromarray, data)
    first.save(tmp_path / "in.tif", save_all=True, append_images=rest)
    with opened(tmp_path / "in.tif") as reader:
        got = read(reader, boxes.whole(reader.image.shape), Resources(pool, 1, 1))
    np.testing.assert_array_equal(got[..., 0], data)


@pytest.mark.parametrize(
    ("options", "scratch", "segments"),
    [({"rowsperstrip": 16}, 1 << 20, 4), ({"tile": (32, 16)}, 1 << 20, 8), ({}, 1, 1)],
)
def test_bands_decode_each_segment_once(options, scratch, segments, tmp_path, pool, monkeypatch):
    tifffile.imwrite(tmp_path / "in.tif", noise((64, 64), "uint8"), compression="zlib", **options)
    decoded, decode = [], pixels.DecodedPixels._decode_into_place
    monkeypatch.setattr(
        pixels.DecodedPixels,
        "_decode_into_place",
        lambda self, job: (decoded.append(job.segment), decode(self, job)),
    )
    with opened(tmp_path / "in.tif") as reader:
        assert math.prod(reader.chunk) == 64 * 64 // segments
        for box in boxes.cut(boxes.whole(reader.image.shape), (1, 5, 64, 1)):
            read(reader, box, Resources(pool, 3, scratch))
    assert len(decoded) == segments


@pytest.mark.parametrize("compress", ["none", "deflate", "zstd", "lzw"])
@pytest.mark.parametrize("storage", ["one strip", "zstd floats", "bits", "colour", "planar"])
def test_bytes_do_not_depend_on_runs_or_threads(storage, compress, tmp_path, pool, monkeypatch):
    monkeypatch.setattr("resample_cli.formats.tiff.storage._STRIP_BYTES", 200)
    axes, dtype, options = STORAGES[storage]
    stored = noise([LENGTHS[axis] for axis in axes], dtype)
    tifffile.imwrite(tmp_path / "in.tif", stored, metadata={"axes": axes}, **options)
    with opened(tmp_path / "in.tif") as reader:
        data = read(reader, boxes.whole(reader.image.shape), Resources(pool, 1, 1))
    output = planned(reader.image, compress)
    write(output, tmp_path / "whole.tif", data, Resources(pool, 3, 1 << 20), data.size)
    write(output, tmp_path / "runs.tif", data, Resources(pool, 1, 1), 17)
    content = (tmp_path / "whole.tif").read_bytes()
    assert (tmp_path / "runs.tif").read_bytes() == content
    assert output.file_bytes == (len(content) if compress == "none" else None)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "whole.tif"), stored)


@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_a_large_plane_passes_in_little_memory(compress, tmp_path, pool):
    image = Image("ZYXS", (1, 4096, 4096, 1), np.dtype("uint16"), spatial_rank=2)
    bands = list(boxes.cut(boxes.whole(image.shape), (1, 50, 4096, 1)))
    resources = Resources(pool, 3, 2 << 20)
    output = planned(image, compress)
    tracemalloc.start()
    try:
        with closing(output.writer(tmp_path / "big.tif", 0, resources)) as writer:
            for box in bands:
                writer.write(box, np.full(boxes.shape_of(box), box[1].start, image.dtype))
            writer.finish()
        with opened(tmp_path / "big.tif") as reader:
            assert all((read(reader, box, resources) == box[1].start).all() for box in bands)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < image.nbytes / 4


@pytest.mark.parametrize(("compress", "limit"), [("none", 5000), ("lzw", 7000)])
def test_an_output_that_might_pass_the_limit_is_bigtiff(
    compress, limit, tmp_path, pool, monkeypatch
):
    data = np.zeros((5, 32, 32, 1), "uint8")
    image = Image("ZYXS", data.shape, data.dtype, 3, (0.5, 0.5, 2.0), "um")
    for classic_bytes, is_big in ((2**32, False), (limit, True)):
        monkeypatch.setattr(plan, "CLASSIC_BYTES", classic_bytes)
        write(planned(image, compress), tmp_path / "out.tif", data, Resources(pool, 1, 1), 99)
        with tifffile.TiffFile(tmp_path / "out.tif") as file:
            assert (file.is_bigtiff, len(file.pages)) == (is_big, 5)
            assert file.imagej_metadata["spacing"] == 2
            np.testing.assert_array_equal(file.asarray(), data[..., 0])
