"""The progress bar and colours, in a real pseudo-terminal."""

import os
import pty
import re
from contextlib import suppress

import numpy as np
from files import save, start

COLOUR = re.compile(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])(;\d+)*m")


def on_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"}
    process = start(*arguments, stderr=theirs, env=environment | {"TERM": "xterm"} | variables)
    os.close(theirs)
    seen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 1 << 16):
            seen += chunk
    os.close(ours)
    return process.communicate()[0], seen.decode()


def test_the_bar_shows_only_on_a_terminal(tmp_path):
    source = save(tmp_path / "[red]a.nii", np.ones((9, 9, 9)))
    command = "up3d", source, "--scale", 2, "--force"
    stdout, screen = on_terminal(*command)
    assert stdout == f"{tmp_path}/[red]a_up3d.nii\n"
    assert re.search(r"\[red\]a\.nii .*%.*B/s.*:", screen) and "18x18x18" in screen
    assert screen.rfind("\x1b[?25h") > screen.rfind("\x1b[?25l")  # the cursor is back
    assert on_terminal(*command, "--quiet")[1] == ""
    assert start(*command).communicate()[1].count("\n") == 1


def test_no_color(tmp_path):
    command = "up3d", tmp_path / "gone.nii", "--scale", 2
    assert COLOUR.search(on_terminal(*command)[1])
    assert not COLOUR.search(on_terminal(*command, NO_COLOR="1")[1])


def test_a_batch_with_failures_ends_with_a_count_and_their_names(tmp_path):
    for name in "a", "b", "c", "c_up3d":
        save(tmp_path / f"{name}.nii", np.ones((2, 2, 2)))
    bad = [tmp_path / "0.nii", tmp_path / "1.nii"]
    for path in bad:
        path.write_text("no image")
    command = "up3d", tmp_path, "--scale", 2, "--skip-existing"
    last = on_terminal(*command)[1].splitlines()[-1]
    assert last.endswith(f"2 done, 1 skipped, 2 failed: {bad[0]}, {bad[1]}")
    assert "2 failed" not in start(*command).communicate()[1]
