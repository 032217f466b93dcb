"""The options that all commands share, checked and resolved."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from resample_cli.backends.choice import usable_cores
from resample_cli.core.errors import UsageError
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


def read_options(
    series: int | None = None, axes: str | None = None, input_spacing: str | None = None
) -> ReadOptions:
    return ReadOptions(
        parsing.within(series, "--series", 0),
        None if axes is None else axes.upper(),
        None if input_spacing is None else parsing.lengths(input_spacing, "--input-spacing"),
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
            reading=reading or ReadOptions(),
            force=force,
            skip_existing=skip_existing,
            dry_run=dry_run,
        )
