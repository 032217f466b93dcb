"""NRRD, with its voxels attached or in other files, and 3D Slicer's segmentations."""

from resample_cli.formats.nrrd.output import plan_output
from resample_cli.formats.nrrd.reader import open_reader

__all__ = ["open_reader", "plan_output"]
