"""Zeiss's CZI, which is only read. It is a heap of subblocks, each with a place on every axis."""

import sys
from importlib.metadata import version
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats import microscopes
from resample_cli.formats.base import Reader, ReadOptions, Warn

_LEAST_PYTHON = (3, 12)
_LEAST_CZIFILE = (2026, 11)


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    _require_czifile()
    from resample_cli.formats.czi.reader import open_czi

    return open_czi(Path(location), options, warn)


def _require_czifile() -> None:
    """Under an older Python, pip finds only czifile 2019, which has another interface."""
    if sys.version_info < _LEAST_PYTHON:
        raise ResampleError(
            "CZI needs Python 3.12 or later, as czifile does; under such a Python, run "
            f"{microscopes.INSTALL_EXTRA}."
        )
    microscopes.require_extra("CZI", "czifile")
    installed = version("czifile")
    if tuple(map(int, installed.split(".")[:2])) < _LEAST_CZIFILE:
        raise ResampleError(
            f"CZI needs a newer czifile than {installed}: {microscopes.INSTALL_EXTRA}."
        )
