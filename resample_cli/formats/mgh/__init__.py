"""FreeSurfer's MGH, plain or gzipped."""

from resample_cli.formats.mgh.output import plan_output
from resample_cli.formats.mgh.reader import open_reader

__all__ = ["open_reader", "plan_output"]
