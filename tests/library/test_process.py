"""What the library keeps between calls, and that it leaves no lock for a forked child."""

import ast
import ctypes
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import resample_cli as rs
from resample_cli.library import calls, plan_cache

MIB = 1 << 20


def printed_by(code):
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


HEAP_AFTER_LONG_CALLS = """
import ctypes
import numpy as np
from resample_cli import resize, resize_backward
from resample_cli.library import plan_cache

class Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Heap

def held():
    counts = libc.mallinfo2().counts
    return counts[4] + counts[7]  # These are the bytes in use, mapped and on the heap.

plan_cache.MOST_BYTES = 16 << 20
start = held()
for dtype, samples in [("float32", 1), ("complex128", 4)]:
    for k in range(12):
        size = 4000 + k, samples
        y = resize(np.ones((8000, samples), dtype), size, method="lanczos")
        resize_backward(y, (8000, samples), method="lanczos")
        print(held() - start)
"""


def test_tables_and_the_kernels_copies_stay_within_the_bound():
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("only glibc tells how much of its heap is in use")
    assert 4 * MIB < max(map(int, printed_by(HEAP_AFTER_LONG_CALLS))) < 16 * MIB


def test_large_filters_count_too(monkeypatch):
    monkeypatch.setattr(plan_cache, "MOST_BYTES", 2 * MIB)
    tracemalloc.start()
    try:
        for k in range(40):
            rs.upfirdn2d(np.ones((128, 128)), np.full((128, 128), k + 1.0))
        assert tracemalloc.get_traced_memory()[0] < 2 * MIB
    finally:
        tracemalloc.stop()


def test_a_call_that_is_repeated_keeps_its_plan_while_others_come_and_go():
    def plan(length):
        return calls.resize((9,), (length,), None, "cubic", "center", True)

    repeated, once = plan(2), plan(3)
    for length in range(4, 300):
        plan(length)
        assert plan(2) is repeated
    assert plan(3) is not once


def test_a_plan_past_the_bound_is_used_once_and_evicts_nothing(monkeypatch):
    monkeypatch.setattr(plan_cache, "MOST_BYTES", MIB)
    small = calls.nearest3d((2, 2, 2), None, 2)
    np.testing.assert_allclose(rs.resize(np.ones(50_000), (20_000,)), np.ones(20_000))
    assert calls.nearest3d((2, 2, 2), None, 2) is small


FORK_IN_THE_MIDDLE_OF_A_CALL = """
import os, signal, threading
import numpy as np
from resample_cli import resize_backward
from resample_cli.core.taps import TapTable

is_inside, has_forked, transposed = threading.Event(), threading.Event(), TapTable.transposed

def pausing(table):
    if threading.current_thread() is not threading.main_thread():
        is_inside.set()
        has_forked.wait()
    return transposed(table)

TapTable.transposed = pausing
threading.Thread(target=resize_backward, args=(np.ones(8), (4,))).start()
is_inside.wait()
if os.fork() == 0:
    signal.alarm(30)
    print(round(resize_backward(np.ones(8), (4,)).sum()), flush=True)
    os._exit(0)
has_forked.set()
os.wait()
"""


def test_a_child_forked_while_a_thread_is_in_a_call_can_make_the_same_call():
    assert printed_by(FORK_IN_THE_MIDDLE_OF_A_CALL) == ["8"]


MODULES_THAT_CALLS_IMPORT = """
import sys
import numpy as np
from resample_cli import *

before = set(sys.modules)
for x in np.ones((3, 40, 50), "float32"), np.ones((2, 3, 4), "uint8").view(np.memmap):
    for method in "nearest linear cubic lanczos spline area label".split():
        resize(x, scale=(0.7, 2), method=method)
    for method in "nearest linear cubic lanczos spline label".split():
        affine(x, np.eye(4), method=method, fill=1)
        sample(x, [[1.5], [2]], method=method)
    resize_backward(x, (len(x), 9, 9))
    upfirdn2d(x, np.ones((3, 3)), up=2)
    upsample_nearest3d(x, scale=2)
print(*set(sys.modules) - before)
"""


def test_no_call_holds_the_lock_of_an_import():
    assert printed_by(MODULES_THAT_CALLS_IMPORT) == []


def test_no_module_uses_the_cached_property_that_locks():
    for path in Path(rs.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module == "functools":
                assert "cached_property" not in [alias.name for alias in node.names], path
