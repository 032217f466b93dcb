"""The lines in which conftest.py sums up what a run of the tests skipped."""

import shutil
import subprocess
import sys
from pathlib import Path

SINGLE_TESTS = """
import pytest

@pytest.mark.skip(reason="no scanner")
@pytest.mark.parametrize("number", range(4))
def test_marked(number): ...

def test_importing():
    pytest.importorskip("absent_library.part")
"""
WHOLE_FILE = "import pytest; pytest.importorskip('absent_library')"


def test_each_reason_has_one_line(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, text in [("single", SINGLE_TESTS), ("first", WHOLE_FILE), ("second", WHOLE_FILE)]:
        (tmp_path / f"test_{name}.py").write_text(text)
    output = subprocess.check_output([sys.executable, "-m", "pytest"], cwd=tmp_path, text=True)
    assert "=\nno scanner: 4 tests\nno absent_library: 2 files and 1 test\n" in output
