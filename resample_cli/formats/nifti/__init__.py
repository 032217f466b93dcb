"""NIfTI-1 and NIfTI-2: one file or a header and image pair, gzipped or not."""

from resample_cli.formats.nifti.output import plan_output
from resample_cli.formats.nifti.reader import open_reader

__all__ = ["open_reader", "plan_output"]
