"""FSL's tables of diffusion gradients: a .bval has a number for each volume, a .bvec three."""

from __future__ import annotations

import re

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Matrix, Pick

_DECIMALS = 12
# Lines that hold spaces are not split at a bare comma, which may be a decimal one.
_SPACED = re.compile(r"\s*[,;]?\s+|;")


def new_bval(content: bytes, frames: Pick | None) -> bytes:
    return _rewritten(content, np.eye(1), frames)


def new_bvec(content: bytes, turn: Matrix, frames: Pick | None) -> bytes:
    """`turn` is one matrix, or one for each kept volume. `frames` are those; None keeps all."""
    return _rewritten(content, turn, frames)


def _rewritten(content: bytes, turn: Matrix, frames: Pick | None) -> bytes:
    width = turn.shape[-1]
    turns = turn.reshape(-1, width, width)
    if frames is None and (turns == np.eye(width)).all():
        return content
    table = _read(content)
    if width not in table.shape:
        raise ResampleError(
            f"it has {len(table)} rows of {table.shape[1]} numbers, "
            f"but must have {width} for each volume."
        )
    # A square table has a column for each volume, as in FSL.
    has_row_each = len(table) != width
    columns = table.T if has_row_each else table
    listed = columns.shape[1]
    suits_image = listed == frames.length if frames else len(turns) in (1, listed)
    if not suits_image:
        raise ResampleError(f"it lists {listed} volumes, unlike the image; mend it.")
    if frames is not None:
        columns = columns[:, list(frames.indices)]
    columns = (turns @ columns.T[..., None])[..., 0].T
    return _text(columns.T if has_row_each and columns.shape[1] != width else columns)


def _read(content: bytes) -> Matrix:
    lines = content.decode("utf-8-sig", "replace").splitlines()
    # A comment's space tells it from a spreadsheet's #N/A, whose row must not be dropped.
    rows = [_numbers(line, n) for n, line in enumerate(lines, 1) if not line.startswith("# ")]
    if not (rows := [row for row in rows if row]):
        raise ResampleError("it is empty; fill it in, or remove it.")
    if len(lengths := sorted({len(row) for row in rows})) > 1:
        raise ResampleError(
            f"its rows differ in length, from {lengths[0]} to {lengths[-1]} numbers; mend it."
        )
    return np.array(rows)


def _numbers(line: str, number: int) -> list[float]:
    words = _SPACED.split(line.strip())
    values = []
    for word in filter(None, words if len(words) > 1 else words[0].split(",")):
        try:
            values.append(float(word.strip('"')))
        except ValueError:
            raise ResampleError(
                f"line {number} has '{word[:20]}' where a number such as 0.5 belongs; "
                "save only the numbers, as UTF-8."
            ) from None
    return values


def _text(table: Matrix) -> bytes:
    # Adding 0 takes the sign off a zero.
    rows = [[round(value, _DECIMALS) + 0.0 for value in row] for row in table.tolist()]
    lines = [" ".join(np.format_float_positional(value, trim="-") for value in row) for row in rows]
    return "".join(f"{line}\n" for line in lines).encode()
