"""The options that all commands share, checked and resolved."""

from __future__ import annotations

import re
from dataclasses import field
from typing import Any

import numpy as np

from resample_cli.backends.choice import usable_cores
from resample_cli.core.errors import UsageError
from resample_cli.core.grid import MAX_AXIS_LENGTH
from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions
from resample_cli.requests import parsing

DEFAULT_MEMORY = "1G"
LOCAL_CLUSTER = "local"
_MOST_THREADS = 1024
_DTYPES = (
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
_CODECS = ("none", "deflate", "zstd", "lzw")
_NGFF_VERSIONS = ("0.4", "0.5")


def read_options(
    series: int | None = None,
    axes: str | None = None,
    input_spacing: str | None = None,
    input_level: int | None = None,
) -> ReadOptions:
    lengths = re.findall(r"([A-Z])([0-9]+)", axes.upper()) if axes else ()
    return ReadOptions(
        parsing.within(series, "--series", 0),
        None if axes is None else re.sub(r"(?<=[A-Z])[0-9]+", "", axes.upper()),
        None if input_spacing is None else parsing.lengths(input_spacing, "--input-spacing"),
        parsing.within(input_level, "--input-level", 0) or 0,
        tuple((axis, parsing.counts(word, "--axes", MAX_AXIS_LENGTH)[0]) for axis, word in lengths),
    )


@record
class Settings:
    """How inputs are read, how outputs are stored, and what a run may use."""

    threads: int
    memory: int
    device: str = "auto"
    cluster: str | None = None
    dtype: np.dtype[Any] | None = None
    compress: str | None = None
    chunks: tuple[int, ...] | None = None
    ngff: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    force: bool = False
    skip_existing: bool = False
    dry_run: bool = False

    @classmethod
    def checked(
        cls,
        reading: ReadOptions | None = None,
        *,
        threads: int | None = None,
        memory: str = DEFAULT_MEMORY,
        device: str = "auto",
        cluster: str | None = None,
        dtype: str | None = None,
        compress: str | None = None,
        chunks: str | None = None,
        ngff: str | None = None,
        force: bool = False,
        skip_existing: bool = False,
        dry_run: bool = False,
    ) -> Settings:
        """From the options as the user gave them."""
        if force and skip_existing:
            raise UsageError("give --force or --skip-existing, not both.")
        is_remote = cluster not in (None, LOCAL_CLUSTER)
        parsing.within(threads, "--threads", 1, _MOST_THREADS)
        return cls(
            threads=threads or (1 if is_remote else usable_cores()),
            memory=parsing.memory(memory),
            device=parsing.device(device),
            cluster=cluster,
            dtype=None if dtype is None else np.dtype(parsing.choice(dtype, "--dtype", _DTYPES)),
            compress=None if compress is None else parsing.choice(compress, "--compress", _CODECS),
            chunks=None if chunks is None else parsing.counts(chunks, "--chunks", MAX_AXIS_LENGTH),
            ngff=None if ngff is None else parsing.choice(ngff, "--ngff", _NGFF_VERSIONS),
            reading=reading or ReadOptions(),
            force=force,
            skip_existing=skip_existing,
            dry_run=dry_run,
        )
