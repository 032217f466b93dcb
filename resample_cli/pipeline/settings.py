"""The options that all commands share, resolved."""

from dataclasses import field
from typing import Any

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions


@record
class Settings:
    threads: int
    memory: int
    device: str = "auto"
    dtype: np.dtype[Any] | None = None
    compress: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    force: bool = False
    skip_existing: bool = False
    dry_run: bool = False
