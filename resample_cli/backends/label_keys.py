"""One integer for each label, in the labels' own order, so that floats and colours can vote."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from resample_cli.backends.base import Array

Decode = Callable[[Array], Array]


class LabelKeys:
    """Arrays end in an axis of samples; for keys it has length 1."""

    def __init__(self, label: np.dtype[Any], samples: int) -> None:
        self.label = label
        self.samples = samples
        self.encode: Callable[[Array], tuple[Array, Decode]]
        voxel_bytes = label.itemsize * samples
        if voxel_bytes > 8:
            self.dtype, self.encode = np.dtype(np.int64), self._ranked
        elif samples == 1 and label.kind == "f":
            self.dtype, self.encode = np.dtype(f"i{voxel_bytes}"), self._float_bits
        else:
            kind = "i" if label.kind == "i" else "u"
            self.dtype = np.dtype(f"{kind}{1 << (voxel_bytes - 1).bit_length()}")
            self.encode = self._packed

    def _float_bits(self, labels: Array) -> tuple[Array, Decode]:
        def reorder(bits: Array) -> Array:
            """Negative floats fall as their bits rise. This is its own inverse."""
            return np.where(bits < 0, bits ^ np.iinfo(self.dtype).max, bits)

        # Adding 0 makes -0.0 and 0.0 one label.
        keys = reorder(np.add(labels, self.label.type(0)).copy(order="C").view(self.dtype))
        return keys, lambda winners: reorder(winners).view(self.label)

    def _packed(self, labels: Array) -> tuple[Array, Decode]:
        slots = self.dtype.itemsize // self.label.itemsize
        packed = np.zeros_like(labels, order="C", shape=(*labels.shape[:-1], slots))
        # Reversed, the first sample lands in the highest bytes.
        packed[..., : self.samples] = labels[..., ::-1]
        return packed.view(self.dtype), lambda winners: winners.view(self.label)[
            ..., self.samples - 1 :: -1
        ]

    def _ranked(self, labels: Array) -> tuple[Array, Decode]:
        words = labels.copy(order="C").view(f"u{math.gcd(self.label.itemsize, 8)}")
        words = words.reshape(-1, words.shape[-1])
        # Not np.unique with an axis, which CuPy sorts in Python, one comparison at a time.
        order = np.lexsort(words.T[::-1])
        rising = words[order]
        is_new = np.ones_like(order, np.bool_)
        is_new[1:] = (rising[1:] != rising[:-1]).any(axis=1)
        ranks = np.empty_like(order, self.dtype)
        ranks[order] = is_new.cumsum() - 1
        found, keys = rising[is_new], ranks.reshape(*labels.shape[:-1], 1)
        return keys, lambda winners: found[winners[..., 0]].view(self.label)
