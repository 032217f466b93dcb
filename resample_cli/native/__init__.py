"""The C++ core in kernels/cpu, which is built once for each instruction set."""

from functools import cache
from importlib import import_module
from types import ModuleType

from resample_cli.native import _cpu_baseline

instruction_sets = cache(_cpu_baseline.instruction_sets)  # asking is slow in a virtual machine


def load(instruction_set: str | None = None) -> ModuleType:
    """By default, the fastest build that this CPU can run."""
    return import_module(f"{__name__}._cpu_{instruction_set or instruction_sets()[0]}")
