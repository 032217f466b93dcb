"""The C++ module from kernels/cpu, of which there is a build for each instruction set."""

from functools import cache
from importlib import import_module
from types import ModuleType

from resample_cli.native import _cpu_baseline

# In a virtual machine, asking the CPU what it can do is slow.
instruction_sets = cache(_cpu_baseline.instruction_sets)
FAST_PATHS = tuple(_cpu_baseline.fast_paths().split())


def load(instruction_set: str | None = None) -> ModuleType:
    """By default, the fastest build that this CPU can run."""
    return import_module(f"{__name__}._cpu_{instruction_set or instruction_sets()[0]}")
