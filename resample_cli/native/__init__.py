"""The C++ core in kernels/cpu, which is built once for each instruction set."""

from importlib import import_module
from types import ModuleType

from resample_cli.native._cpu_baseline import instruction_sets

__all__ = ["instruction_sets", "load"]


def load(instruction_set: str | None = None) -> ModuleType:
    """By default, the fastest build that this CPU can run."""
    return import_module(f"{__name__}._cpu_{instruction_set or instruction_sets()[0]}")
