"""What tests share: arrays on either device, and the command run in this process."""

import contextlib
import io
import json
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]


def random_array(shape, dtype, seed=0):
    """Integers cover their type's whole range; floats are standard normal."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.standard_normal(shape).astype(dtype)


def to_device(array, device):
    if device == "cpu":
        return array
    import cupy

    return cupy.asarray(array)


def to_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def backend_for(device, threads=2):
    if device == "cpu":
        from resample_cli.backends.cpu import CpuBackend

        return CpuBackend(threads)
    from resample_cli.backends.cuda import CudaBackend

    return CudaBackend(0)


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run(*arguments, stdin=b""):
    """`resample ARGUMENTS`. An exception that a user would see as a traceback is raised."""
    from resample_cli.cli.app import invoke

    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        code = invoke([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())


def succeed(*arguments):
    """Run on one input, which must work, and give its JSON record."""
    outcome = run(*arguments, "--json")
    assert outcome.code == 0, outcome.stderr
    (record,) = outcome.records
    return record


def fail(*arguments, code=1):
    """Run a command that must fail, and give its message."""
    outcome = run(*arguments)
    assert (outcome.code, outcome.stdout) == (code, ""), outcome.stderr
    return outcome.stderr
