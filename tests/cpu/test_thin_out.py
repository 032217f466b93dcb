"""The first step in listing labels, with NumPy's `unique` as the judge."""

import numpy as np
import pytest


def thinned(core, voxels):
    source = np.ascontiguousarray(voxels).view(np.uint8).copy()  # exact, for the sanitizer
    target = np.empty_like(source)
    return target[: core.thin_out(source, target)].view(voxels.dtype)


@pytest.mark.parametrize("voxel_bytes", [1, 2, 3, 4, 8, 16, 100])
@pytest.mark.parametrize("seed", range(6))
def test_every_distinct_voxel_is_kept(backend, voxel_bytes, seed):
    rng = np.random.default_rng(seed)
    # Labels that differ in a single byte, wherever it lies.
    labels = np.zeros((rng.choice([1, 40, 9000]), voxel_bytes), np.uint8)
    labels[range(len(labels)), rng.integers(voxel_bytes, size=len(labels))] = rng.integers(
        256, size=len(labels)
    )
    voxels = labels.repeat(rng.choice([1, 2, 70], len(labels)), axis=0)
    assert set(map(bytes, thinned(backend.build, voxels))) == set(map(bytes, labels))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_a_lone_voxel_is_found_at_every_place(backend, dtype):
    for voxels in np.eye(140, dtype=dtype):
        assert set(thinned(backend.build, voxels[:, None]).ravel()) == {0, 1}


def test_more_labels_than_it_remembers(backend):
    voxels = np.random.default_rng(0).integers(0, 30_000, (50_000, 1), np.int32)
    assert np.array_equal(np.unique(thinned(backend.build, voxels)), np.unique(voxels))


def test_recurring_labels_are_dropped(backend):
    voxels = np.tile(np.arange(100, dtype=np.int16), 500)[:, None]
    assert len(thinned(backend.build, voxels)) == 100


def test_a_short_target_is_refused(backend):
    with pytest.raises(ValueError, match="target"):
        backend.build.thin_out(np.zeros((9, 2), np.uint8), np.zeros((8, 2), np.uint8))
