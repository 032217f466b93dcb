"""How many threads calls use."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import random_array

import resample_cli as rs
from resample_cli.backends.choice import usable_cores
from resample_cli.library.threads import thread_count


@pytest.fixture(autouse=True)
def default_afterwards():
    yield
    rs.set_threads(None)


# The kernels' threads never end, so the count tells the most that any call has used. With
# AVX-512 the two calls take different builds, each with threads of its own.
PREAMBLE = """
import os
import numpy as np
import resample_cli as rs

x = np.ones((64, 128, 128), "float32")

def new_threads(call, *arguments, **options):
    before = len(os.listdir("/proc/self/task"))
    call(*arguments, **options)
    return len(os.listdir("/proc/self/task")) - before

def print_new_threads(api, x):
    resizing = new_threads(api.resize, x, scale=(2, 2, 2))
    print(max(resizing, new_threads(api.affine, x, np.eye(4), method="spline")))
"""

BY_SET_THREADS = """
for n in 1, 3, 4:
    rs.set_threads(n)
    print_new_threads(rs, x)
"""

BY_PYTORCH = """
import torch
import resample_cli.torch as rt
from resample_cli.library.threads import thread_count

for theirs, ours in (1, None), (3, 1), (1, 3), (3, None):
    torch.set_num_threads(theirs)
    rs.set_threads(ours)
    before = thread_count()
    print_new_threads(rt, torch.from_numpy(x))
    assert (torch.get_num_threads(), thread_count()) == (theirs, before)
"""


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="threads cannot be counted")
@pytest.mark.parametrize(
    ("code", "added"),
    [
        pytest.param(BY_SET_THREADS, "0 2 1", id="set_threads"),
        pytest.param(
            BY_PYTORCH,
            "0 0 0 2",
            id="torch",
            marks=pytest.mark.skipif(not find_spec("torch"), reason="no PyTorch"),
        ),
    ],
)
def test_remembered_calls_follow_the_number(code, added):
    run = subprocess.run([sys.executable, "-c", PREAMBLE + code], capture_output=True, text=True)
    assert run.stdout.split() == added.split(), run.stderr


def test_none_restores_the_default():
    rs.set_threads(np.int64(99))
    assert thread_count() == 99
    rs.set_threads(None)
    assert thread_count() == usable_cores()


def test_a_change_beside_running_calls_changes_no_result():
    x = random_array((30, 60, 60), "float32")

    def enlarge(n):
        rs.set_threads(n)
        return rs.resize(x, scale=(2, 2, 2), method="cubic").tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(enlarge, [1, 2, 3, None] * 4))) == 1


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (1.5, TypeError), ("2", TypeError)])
def test_a_bad_number_changes_nothing(n, error):
    rs.set_threads(3)
    with pytest.raises(error, match="None"):
        rs.set_threads(n)
    assert thread_count() == 3
