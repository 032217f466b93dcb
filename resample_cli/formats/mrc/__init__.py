"""MRC and CCP4 maps, tomograms and stacks of images."""

from resample_cli.formats.mrc.output import plan_output
from resample_cli.formats.mrc.reader import open_reader

__all__ = ["open_reader", "plan_output"]
