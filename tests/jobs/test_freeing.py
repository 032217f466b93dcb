"""A job's memory is freed as it ends.

The command seldom looks for cycles, so what hung in one would pile up over a batch.
"""

import gc

import pytest
from files import save
from support import random_array, run


def own_objects_in_cycles(*command):
    gc.collect()
    gc.disable()
    try:
        code = run(*command).code
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        kinds = {type(each) for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
    return code, sorted(k.__name__ for k in kinds if str(k.__module__).startswith("resample_cli"))


@pytest.mark.parametrize("output", ["b.nii.gz", "b.tif", "b.nrrd", "b.ome.zarr"])
def test_a_job_leaves_no_cycle(tmp_path, device, output):
    source = save(tmp_path / "a.nii.gz", random_array((40, 50, 60), "int16"))
    options = "--scale", 1.5, "--memory", "1M", "--device", device, "-o", tmp_path / output
    assert own_objects_in_cycles("resize", source, *options) == (0, [])


def test_a_job_that_fails_leaves_no_cycle(tmp_path):
    source = save(tmp_path / "a.nii.gz", random_array((400, 50, 60), "int16"))
    source.write_bytes(source.read_bytes()[:-500_000])
    options = "--scale", 1.5, "--memory", "2M", "--threads", 4, "--device", "cpu"
    assert own_objects_in_cycles("resize", source, *options) == (1, [])
