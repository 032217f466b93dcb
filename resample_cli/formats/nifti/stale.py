"""Header fields that describe the old grid, and must follow it or go."""

from dataclasses import replace

import numpy as np
from nibabel.nifti1 import Nifti1Header

from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.nifti.header import AFNI_EXTENSION, LABEL_INTENTS, Header
from resample_cli.formats.nifti.rounding import decimal, scaled

_STATISTIC_INTENTS = range(2, 25)
# These say that the fifth axis holds a matrix, a vector or a colour.
_COMPONENT_INTENTS = (1004, 1005, 1006, 1007, 1010, 2003, 2004)
_SLICE_TIMING = ("slice_code", "slice_start", "slice_end", "slice_duration")


def without_afni(header: Header, warn: Warn) -> Header:
    kept = tuple(item for item in header.extensions if item.code != AFNI_EXTENSION)
    if len(kept) < len(header.extensions):
        warn("AFNI's header extension describes the old grid, and is dropped.")
    return replace(header, extensions=kept)


def follow_picks(header: Header, source: Image) -> None:
    """Keep the selected frames at their times, and drop what held only for all components."""
    fields = header.fields
    # The interval and toffset are those of dim[4], and --axes may have put time elsewhere.
    if (frames := source.pick_of("T")) and header.letters[3] == "T":
        fields["toffset"] += frames.indices[0] * decimal(fields["pixdim"][4])
        if frames.step != 1:
            fields["pixdim"][4] = scaled(fields["pixdim"][4], frames.step)
    if source.pick_of("C") and int(fields["intent_code"]) in _COMPONENT_INTENTS:
        fields["intent_code"] = fields["intent_p1"] = fields["intent_p2"] = 0
    if any(pick.axis not in source.axes for pick in source.picks):
        # The output gets as many axes as it needs, and the dropped one is not among them.
        fields["dim"][0] = source.spatial_rank


def follow_meaning(fields: Nifti1Header, is_labels: bool, keeps_values: bool, warn: Warn) -> None:
    """Drop what says that the values are labels or a statistic, where they no longer are."""
    if not keeps_values:
        fields["cal_min"] = fields["cal_max"] = 0
    intent = int(fields["intent_code"])
    was_labels = intent in LABEL_INTENTS and not is_labels
    if was_labels or (intent in _STATISTIC_INTENTS and not keeps_values):
        warn(f"the values change, so its intent, {fields.get_intent()[0]}, is dropped.")
        fields.set_intent(0)


def follow_acquisition_axes(
    fields: Nifti1Header, source: Image, grid: OutputGrid, warn: Warn
) -> None:
    """Move dim_info with the axes, and drop slice timing unless the slices are the same."""
    roles = fields.get_dim_info()  # the frequency, phase and slice axes
    slice_axis = 2 if roles[2] is None else roles[2]
    successors = _successors(source, grid)
    if successors is not None:
        moved = [None if axis is None else successors[axis] for axis in roles]
        if tuple(moved) != roles:
            fields.set_dim_info(*moved)
    elif fields["dim_info"]:
        warn("the new axes lie between the old ones, so dim_info is dropped.")
        fields["dim_info"] = 0
    keeps_slices = (
        successors is not None
        and not grid.is_warped
        and (roles[2] is not None or successors[2] == 2)
        and grid.size_xyz[successors[slice_axis]] == source.size_xyz[slice_axis]
        and np.allclose(grid.in_source[slice_axis], np.eye(4)[successors[slice_axis]], atol=1e-4)
    )
    if not keeps_slices and any(fields[name] for name in _SLICE_TIMING):
        warn("the slices are no longer the acquired ones, so slice timing is dropped.")
        for name in _SLICE_TIMING:
            fields[name] = 0


def _successors(source: Image, grid: OutputGrid) -> list[int] | None:
    """For each input axis, the output axis that runs most nearly along it, if all differ."""
    sizes = np.array([size or 1.0 for size in source.spacing])
    directions = sizes[:, None] * grid.in_source[:3, :3]
    nearest: list[int] = np.abs(directions).argmax(axis=0).tolist()
    return [nearest.index(axis) for axis in range(3)] if len(set(nearest)) == 3 else None
