"""What any input, however damaged, must lead to."""

import re
import shutil

from support import run


def result_or_message(source, extension, scale=2):
    """The record of a finished output, or None after one plain message and nothing written."""
    folder = source.parent / "outputs"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    output = folder / f"out{extension}"
    outcome = run("up3d", source, "--scale", scale, "-o", output, "--json", "--device", "cpu")
    (record,) = outcome.records
    assert list(folder.iterdir()) == ([] if outcome.code else [output])
    if not outcome.code:
        return record
    assert outcome.code == 1
    assert not re.search(r"unexpected \w+:", record["error"]) and "\n" not in record["error"], (
        record["error"]
    )
    return None
