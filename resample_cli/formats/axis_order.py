"""Boxes of an image whose source has the axes in another order, or lacks those of length 1.

`slots` gives the image's letter for each of the source's axes, or None for one of length 1 that
the image lacks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader


def as_stored(
    axes: str, slots: Sequence[str | None], box: Box, out: NDArray[Any]
) -> tuple[Box, NDArray[Any]]:
    """A box along `axes` as one of the source, with the view of `out` that holds it."""
    stored_box = tuple(box[axes.index(letter)] if letter else range(1) for letter in slots)
    order = [axes.index(letter) for letter in slots if letter]
    order += [axis for axis in range(len(axes)) if axis not in order]
    return stored_box, out.transpose(order).reshape(boxes.shape_of(stored_box), copy=False)


def read_into(reader: Reader, box: Box, view: NDArray[Any], resources: Resources) -> None:
    """As `reader.read`, for a view with any strides."""
    samples = view if view.flags.c_contiguous else np.empty(view.shape, view.dtype)
    reader.read(box, samples, resources)
    if samples is not view:
        view[...] = samples
