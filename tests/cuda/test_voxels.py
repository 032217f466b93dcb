"""The array expressions around the kernels give in CuPy what they give in NumPy."""

import numpy as np
import pytest
from cuda_jobs import JOBS
from support import backend_for, to_device, to_host

from resample_cli.backends.voxels import Voxels, prepare
from resample_cli.core.values import SampleType

pytestmark = pytest.mark.gpu


def voxels(source, target=None, scaling=(1, 0), nodata=None, **options):
    old = SampleType(np.dtype(source), *scaling, nodata, options.pop("straight_alpha", None))
    new = SampleType(np.dtype(target), nodata=nodata) if target else old
    return Voxels(old, new, fill=1, **options)


SUMS = ["z first", "warp, linear"]
COPIES = ["gather, short rows", "warp, nearest"]
VOTES = ["vote, 8 taps", "warp, label"]
KINDS = {
    "scaled to float": (voxels("i2", "f4", (0.5, -3)), SUMS + COPIES + VOTES),
    "scaled to 64 bits": (voxels("u1", "i8", (3, 1)), SUMS + COPIES + VOTES),
    "intercept": (voxels("i2", None, (2, 7), keeps_constants=False), SUMS),
    "narrowed": (voxels("i4", "u1", are_labels=True), COPIES + VOTES),
    "one bit": (voxels("?"), SUMS + COPIES + VOTES),
    "half": (voxels("f2"), VOTES),
    "double": (voxels("f8"), VOTES),
    "complex": (voxels("c8", None, (2, 1)), SUMS + COPIES + VOTES),
    "double complex": (voxels("c16"), SUMS + COPIES + VOTES),
    "colour": (voxels("u1", samples=3), VOTES),
    "wide colour": (voxels("f4", samples=3), VOTES),
    "alpha": (voxels("u2", samples=4, straight_alpha=3), SUMS),
    "holes": (voxels("i2", nodata=2), SUMS),
    "float holes": (voxels("f4", "f8", nodata=2), SUMS),
}


@pytest.mark.parametrize(("kind", "job"), [(k, job) for k in KINDS for job in KINDS[k][1]])
def test_both_devices_agree(kind, job):
    stored, operation = KINDS[kind][0], JOBS[job].operation
    rng = np.random.default_rng(0)
    shape = (2, *operation.source_shape, stored.samples)
    values = rng.choice([0, 1, 2, 40, 200], shape, p=[0.2, 0.2, 0.01, 0.29, 0.3])
    if stored.source.dtype.kind in "fc":
        values = values * rng.choice(
            [1, -1, 1j] if stored.source.dtype.kind == "c" else [1, -1], shape
        )
    results = []
    for device in ("cpu", "cuda"):
        backend = backend_for(device)
        out = backend.empty((2, *operation.shape, stored.samples), stored.target.dtype)
        prepare(backend, operation, stored)(
            to_device(values.astype(stored.source.dtype), device), out
        )
        results.append(to_host(out))
    on_cpu, on_gpu = results
    assert len(np.unique(on_cpu)) > 1
    if job not in SUMS:
        np.testing.assert_array_equal(on_gpu, on_cpu)
    elif on_cpu.dtype.kind in "fc":
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=1e-3)
    else:  # a sum near a half may round either way
        apart = np.abs(on_gpu.astype(np.int64) - on_cpu)
        assert apart.max() <= 1 and apart.mean() < 0.02
