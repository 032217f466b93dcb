"""A hash of plain data, by which a later run knows whether it has the same job."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from numbers import Number
from pathlib import PurePath

import numpy as np


def fingerprint(data: object) -> str:
    """Every field counts, so one that is added to a plan cannot be forgotten here."""
    digest = hashlib.sha256()
    for part in _parts(data):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()


def _parts(data: object) -> Iterator[bytes]:
    yield type(data).__name__.encode()
    if is_dataclass(data):
        for field in fields(data):
            yield from _parts(getattr(data, field.name) if field.compare else None)
    elif isinstance(data, tuple | list):
        yield str(len(data)).encode()
        for item in data:
            yield from _parts(item)
    elif isinstance(data, np.ndarray):
        yield from (repr((data.dtype, data.shape)).encode(), data.tobytes())
    elif isinstance(data, str | Number | np.generic | np.dtype | range | PurePath | None):
        yield ascii(data).encode()
    else:
        raise TypeError(f"a {type(data).__name__} is not plain data")
