import numpy as np
import pytest
from transforms.makers import random_image


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def pair(rng, tmp_path):
    """Makes the files of a source and a reference."""

    def make(rank=3, handedness=(None, None)):
        sizes = {"source.nii": (9, 8, 7), "reference.nii": (7, 6, 8)}
        return [
            random_image(rng, tmp_path / name, size[:rank], handedness=sign)
            for (name, size), sign in zip(sizes.items(), handedness, strict=True)
        ]

    return make
