"""The text of a kernel: its settings, then its files."""

from __future__ import annotations

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OPTIONS = ("--std=c++17",)

_C_TYPES = {
    "u1": "unsigned char",
    "i1": "signed char",
    "u2": "unsigned short",
    "i2": "short",
    "u4": "unsigned int",
    "i4": "int",
    "u8": "unsigned long long",
    "i8": "long long",
    "f2": "Half",
    "f4": "float",
    "f8": "double",
    "V16": "uint4",
}
_HEADERS = {
    "vote": ("ballot", "tally", "elect"),
    "vote_wide": ("ballot", "tally"),
    "warp": ("elect", "points"),
    "displace": ("points",),
}

Setting = int | np.dtype[Any] | tuple[float, ...]


class Program(NamedTuple):
    """One variant of the kernel `name`, which is in the file of that name."""

    name: str
    settings: tuple[tuple[str, Setting], ...]

    @classmethod
    def of(cls, name: str, **settings: Setting) -> Program:
        return cls(name, tuple(settings.items()))

    @property
    def threads(self) -> int:
        return int(dict(self.settings)["THREADS"])  # type: ignore[arg-type]

    def text(self) -> str:
        headers = ("common", *_HEADERS.get(self.name, ()))
        return "\n".join(
            [
                "enum class Half : unsigned short {};",
                *(_declaration(name, value) for name, value in self.settings),
                *(_read(f"{header}.cuh") for header in headers),
                _read(f"{self.name}.cu"),
            ]
        )


def _declaration(name: str, value: Setting) -> str:
    if isinstance(value, np.dtype):
        return f"using {name} = {_C_TYPES[value.str[1:]]};"
    if isinstance(value, tuple):
        numbers = ", ".join(map(repr, value))
        return f"[[maybe_unused]] __device__ constexpr double {name}[] = {{{numbers}}};"
    return f"constexpr auto {name} = {int(value)};"


@cache
def _read(name: str) -> str:
    folder = resources.files("resample_cli") / "kernels" / "cuda"
    # In a checkout, the kernels lie beside the package and not in it.
    if not folder.is_dir():
        folder = Path(__file__).parents[3] / "kernels" / "cuda"
    return f'#line 1 "{name}"\n' + (folder / name).read_text(encoding="utf-8")
