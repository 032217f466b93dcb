"""Compressing on the GPU. Other programs' decoders are the judges."""

import zlib

import numpy as np
import pytest
import tifffile
from files import load, save
from support import succeed

pytestmark = pytest.mark.gpu

SHAPE = (21, 301, 403)


@pytest.fixture(autouse=True)
def batches(monkeypatch):
    """Small jobs take the GPU's encoder, in several batches. This lists whether each stayed."""
    pytest.importorskip("nvidia.libnvcomp")
    from resample_cli.codecs.gpu import encoder

    monkeypatch.setattr("resample_cli.jobs.job.LEAST_GPU_BYTES", 0)
    monkeypatch.setattr(encoder, "BATCH_BYTES", 4 << 20)
    stayed, frame = [], encoder.GpuEncoder._frame

    def noting(self, batch):
        stayed.extend([batch.compressed is not None] if batch.chunks else [])
        frame(self, batch)

    monkeypatch.setattr(encoder.GpuEncoder, "_frame", noting)
    return stayed


def scan(dtype="int16"):
    return np.random.default_rng(0).normal(90, 12, SHAPE).astype(dtype)


def doubled(source, output, *options):
    job = "resize", source, "--scale", 1, 1, 2, "--method", "nearest", "--device", "cuda"
    return succeed(*job, "-o", output, "--force", *options)["output"]


def read(path):
    if path.endswith(".zarr"):
        return pytest.importorskip("zarr").open(path)["0"][...].squeeze()
    if path.endswith(".mha"):
        content = open(path, "rb").read().partition(b"LOCAL\n")[2]  # noqa: PTH123, SIM115
        return np.frombuffer(zlib.decompress(content), "int16").reshape(-1, *SHAPE[1:])
    if path.endswith(".nrrd"):
        return pytest.importorskip("nrrd").read(path, index_order="C")[0]
    return load(path)


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a.nii.gz", "deflate"),
        ("a.nrrd", "deflate"),
        ("a.mha", "deflate"),
        ("a.tif", "deflate"),
        ("a.tif", "zstd"),
        ("a.ome.zarr", "deflate"),
        ("a.ome.zarr", "zstd"),
    ],
)
def test_every_packing_is_read_back(tmp_path, batches, name, compress):
    """No plane repeats, since the CPU would pack a store's chunk that holds both better."""
    data = np.concatenate([scan(), scan()[:, ::-1, ::-1]])
    options = "--compress", compress, "--device", "cuda", "-o", tmp_path / name
    output = succeed("convert", save(tmp_path / "in.nii", data), *options)["output"]
    np.testing.assert_array_equal(read(output), data)
    assert len(batches) > 1 and all(batches)


@pytest.mark.parametrize("chunks", [(64, 64, 16), (131, 67, 3), (129, 129, 1), (403, 301, 1)])
def test_zstd_keeps_its_checksum(tmp_path, batches, chunks):
    data, output = scan("uint8"), tmp_path / "a.ome.zarr"
    options = "--compress", "zstd", "--chunks", *chunks, "--dtype", "uint16", "--device", "cuda"
    succeed("convert", save(tmp_path / "in.nii", data), *options, "-o", output)
    np.testing.assert_array_equal(read(str(output)), data)
    first = next(path for path in (output / "0" / "c").rglob("*") if path.is_file()).read_bytes()
    assert first[:4] == b"\x28\xb5\x2f\xfd" and first[4] & 0b100 and any(batches)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_gzip_is_one_small_member_whatever_the_budget(tmp_path, batches, dtype):
    source, output = save(tmp_path / "in.nii", scan(dtype)), tmp_path / "a.nii.gz"
    doubled(source, output)
    stored, member = output.read_bytes(), zlib.decompressobj(31)
    content = member.decompress(stored)
    assert member.eof and not member.unused_data and all(batches) and batches
    assert len(stored) <= 1.2 * len(zlib.compress(content, 1))
    doubled(source, output, "--memory", "3M")
    assert output.read_bytes() == stored


def test_simpleitk_reads_it(tmp_path, batches):
    sitk, data = pytest.importorskip("SimpleITK"), scan()
    output = doubled(save(tmp_path / "in.nii", data), tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(output))[::2], data)
    assert all(batches) and batches


def test_a_predictor_and_planes_of_colour(tmp_path, batches):
    source, output, data = tmp_path / "in.tif", tmp_path / "a.tif", scan("uint8")
    data = data.reshape(3, -1, SHAPE[-1])
    layout = {"photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite(source, data, **layout, compression="zlib", predictor=True)
    succeed("convert", source, "--device", "cuda", "-o", output)
    with tifffile.TiffFile(output) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), data)
        assert tiff.pages[0].predictor == 2 and any(batches)


def test_tiles_of_a_pyramid(tmp_path, batches):
    data, output = scan().reshape(-1, 7 * SHAPE[-1]), tmp_path / "a.ome.tif"
    succeed("pyramid", save(tmp_path / "in.tif", data), "--device", "cuda", "-o", output)
    np.testing.assert_array_equal(tifffile.imread(output), data)
    assert any(batches)


def test_what_packs_worse_goes_to_the_cpu(tmp_path, batches):
    data = scan()
    data[9:] = np.indices(data[9:].shape).sum(axis=0) // 90
    output = tmp_path / "a.nii.gz"
    doubled(save(tmp_path / "in.nii", data), output)
    np.testing.assert_array_equal(load(output), data.repeat(2, axis=0))
    assert (batches[0], batches[-1]) == (True, False)


def test_background_in_a_scan_does_not_send_it_to_the_cpu(tmp_path, batches):
    data = scan()
    data[:, : SHAPE[1] * 2 // 3] = 0
    output = doubled(save(tmp_path / "in.nii", data), tmp_path / "a.tif", "--compress", "deflate")
    np.testing.assert_array_equal(load(output)[::2], data)
    assert all(batches) and batches


def test_labels_stay_with_the_cpu(tmp_path, batches):
    doubled(save(tmp_path / "in.nii", scan("uint8")), tmp_path / "a.nii.gz", "--labels")
    assert not batches


def test_without_nvcomp_the_job_runs(tmp_path, monkeypatch, batches):
    monkeypatch.setattr("resample_cli.codecs.gpu.nvcomp.library", lambda: None)
    output = doubled(save(tmp_path / "in.nii", scan()), tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(load(output)[::2], scan())
    assert not batches


def test_short_of_gpu_memory_the_job_runs(tmp_path, batches):
    import cupy

    source, pool = save(tmp_path / "in.nii", scan()), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.used_bytes() + (24 << 20))
    try:
        output = doubled(source, tmp_path / "a.nii.gz")
    finally:
        pool.set_limit(0)
    np.testing.assert_array_equal(load(output)[::2], scan())
    assert not all(batches)
