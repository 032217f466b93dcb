"""A file without a name, for what does not fit the budget."""

import io
import tempfile
from pathlib import Path

from resample_cli.core.errors import writing
from resample_cli.formats.disk import nearest_folder


def open_spill_file(folder: Path) -> io.FileIO:
    """The folder need not exist yet, as in a dry run."""
    with writing("a temporary file beside the output"):
        return tempfile.TemporaryFile(buffering=0, dir=nearest_folder(folder))
