"""What the readers give for a file, in all kinds of boxes, and what other programs found in it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.formats.base import ReadOptions
from resample_cli.formats.table import open_image


def read(path, **options):
    """The image, its voxels and the warnings. Uneven boxes must give the same as one read does."""
    warnings = []
    with (
        ThreadPoolExecutor(2) as pool,
        closing(open_image(str(path), ReadOptions(**options), warnings.append)) as reader,
    ):
        image, resources = reader.image, Resources(pool, 2, 1 << 24)
        whole = np.full(image.shape, 77, image.dtype)
        reader.read(boxes.whole(image.shape), whole, resources)
        block = [*(length * 2 // 5 + 1 for length in image.shape[:-1]), image.shape[-1]]
        for box in boxes.cut(boxes.whole(image.shape), block):
            part = np.full(boxes.shape_of(box), 77, image.dtype)
            reader.read(box, part, resources)
            np.testing.assert_array_equal(part, whole[boxes.slices(box)])
        reader.verify()
    return image, whole, " ".join(dict.fromkeys(warnings))


def expected_of(samples, name):
    return json.loads((samples / "expected.json").read_text("utf-8"))[name]


def check_reading(image, voxels, expected, tolerance=1e-6):
    assert list(image.size_xyz) == expected["size_xyz"]
    others = [n for axis, n in zip(image.axes, image.shape, strict=True) if axis not in "XYZ"]
    assert sorted(n for n in others if n > 1) == sorted(expected["other_axes"].values())
    assert list(image.spacing) == [size and pytest.approx(size) for size in expected["spacing"]]
    assert image.unit == expected["unit"]
    assert (voxels.min(), voxels.max()) == (expected["min"], expected["max"])
    assert voxels.mean() == pytest.approx(expected["mean"], abs=tolerance)
    for axis, centroid in zip("XYZ", expected["centroid_index"], strict=True):
        rest = tuple(i for i, letter in enumerate(image.axes) if letter != axis)
        weights = voxels.sum(axis=rest, dtype=np.float64)
        found = np.average(np.arange(len(weights)), weights=weights)
        assert found == pytest.approx(centroid, abs=tolerance)


def damaged_copies(path, count=25):
    """Give the file's path again and again, each time cut short or with a few bytes changed."""
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for number in range(count):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[rng.choice(np.flatnonzero(changed), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(changed if number % 5 else data[: rng.integers(len(data))])
        yield path
