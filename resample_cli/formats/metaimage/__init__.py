"""ITK's MetaImage: a header of text, with the voxels after it or in other files."""

from resample_cli.formats.metaimage.output import plan_output
from resample_cli.formats.metaimage.reader import open_reader

__all__ = ["open_reader", "plan_output"]
