"""Cost follows the job: the input is read about once, and tables stay small."""

import tracemalloc

import numpy as np
import pytest
import reference
from files import load, resampled, save
from support import random_array, succeed

from resample_cli.formats import raw_volume
from resample_cli.streaming import samplers, stream


@pytest.fixture
def samples_read(monkeypatch):
    counts, read = [], raw_volume.VolumeReader.read

    def counting(self, box, out, resources):
        counts.append(out.size)
        read(self, box, out, resources)

    monkeypatch.setattr(raw_volume.VolumeReader, "read", counting)
    return counts


@pytest.mark.parametrize(("method", "size"), [("spline", 8), ("lanczos", 2), ("area", 4)])
def test_a_strong_shrink_reads_its_input_once(tmp_path, device, samples_read, method, size):
    source = save(tmp_path / "a.nii", data := random_array((200, 200, 200), "uint16"))
    options = "--size", size, "--method", method, "--memory", "4M", "--device", device
    result = resampled("resize", source, *options)
    assert sum(samples_read) == data.size
    reference.assert_rounds_to(result, reference.resize(data, [size] * 3, method), 65535)


@pytest.mark.parametrize("name", ["b.nii.gz", "b.tif"])
def test_a_reslice_reads_its_input_once(tmp_path, monkeypatch, device, samples_read, name):
    calls, reordered = [], stream.reordered
    monkeypatch.setattr(stream, "reordered", lambda *a: calls.append(1) or reordered(*a))
    source = save(tmp_path / "a.nii", data := random_array((150, 160, 330), "uint16"))
    options = "--orient", "Z,-Y,X", "--memory", "8M", "--device", device, "-o", tmp_path / name
    np.testing.assert_array_equal(resampled("convert", source, *options), data.T[:, ::-1])
    assert (calls, sum(samples_read)) == ([1], data.size)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii", name]


@pytest.mark.parametrize(
    "job",
    [
        "resize --scale 2 1.5 1 --method spline",
        "resize --spacing 1.37 0.6 1 --orient -X,Y,Z --crop-or-pad 300 170 3 --fill edge",
        "resize --size 77 50 2 --method label",
        "resize --size 77 50 2 --method max",
        "resize --size 500 50 2 --method cubic --nan ignore",
        "up3d --scale 1.3",
        "upfirdn --filter jinc --up 3 --down 2 --edge reflect",
        "upfirdn --filter lanczos --up 2",
    ],
)
def test_stretches_give_what_one_table_does(tmp_path, monkeypatch, device, job):
    data = np.rint(random_array((3, 90, 333), "float32"))
    data[1, 5:9, 100:200] = np.nan if "nan" in job else 0
    command = *job.split(), save(tmp_path / "a.nii", data), "--device", device
    whole = resampled(*command)
    monkeypatch.setattr(samplers, "_MOST_WHOLE_ENTRIES", 900)
    monkeypatch.setattr(samplers, "_STRETCH_ENTRIES", 900)
    stretched = resampled(*command)
    np.testing.assert_allclose(stretched, whole, atol=1e-5)
    assert resampled(*command, "--memory", "256K").tobytes() == stretched.tobytes()


def test_a_long_axis_keeps_to_the_budget(tmp_path):
    source = save(tmp_path / "a.tif", np.full((1, 2_000_000), 7, np.uint8))
    command = "resize", source, "--method", "spline", "--memory", "16M", "--device", "cpu"
    tracemalloc.start()
    try:
        record = succeed(*command, "--scale", 2)
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()
    assert (load(record["output"]) == 7).all()
