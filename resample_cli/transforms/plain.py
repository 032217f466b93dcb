"""Matrices that are rows of numbers: MRtrix's, FLIRT's, MCFLIRT's, and those that `ras:` marks."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError, explain
from resample_cli.formats.image import Matrix
from resample_cli.transforms import geometry
from resample_cli.transforms.prefixes import FSL, POSITIONS, RAS, check_convention
from resample_cli.transforms.stated_numbers import numbers
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import (
    CUT_SHORT,
    MOST_RECORDS,
    check_record_count,
    read_text,
)

_MRTRIX = re.compile(r"^[ \t]*#[ \t]*(command_history|centre):", re.MULTILINE)
_LONGEST_ROW = 1000


def read_plain(text: str, convention: str) -> Transform:
    matrices = _matrices(text, may_lack_last_row=convention != FSL)
    if _MRTRIX.search(text):
        check_convention(convention, "MRtrix's matrix", RAS)
        return ras_transform(matrices, "MRtrix")
    if convention == RAS:
        return ras_transform(matrices)
    if convention == FSL:
        return _fsl_transform(matrices, is_per_volume=len(matrices) > 1)
    cause = (
        f"it is a matrix, and {POSITIONS} marks a field" if convention else "it is a bare matrix"
    )
    raise ResampleError(
        f"{cause}, whose numbers do not tell their convention; write {FSL} before the path if "
        f"FLIRT or MCFLIRT made it, or {RAS} if it takes the reference's RAS mm to the input's, as "
        "NiftyReg's does."
    )


def ras_transform(matrices: Matrix, tool: str = "RAS") -> Transform:
    link = geometry.linear(matrices)
    return Transform((link,), tool, is_per_volume=len(link.matrices) > 1)


def _fsl_transform(pushes: Matrix, is_per_volume: bool, files: tuple[Path, ...] = ()) -> Transform:
    """MCFLIRT's matrices lead to a volume of the input itself, so they need no reference."""
    link = geometry.linear(geometry.inverse(geometry.checked_matrices(pushes)))
    return Transform(
        (link,),
        "MCFLIRT" if is_per_volume else "FLIRT",
        "fsl",
        is_per_volume=is_per_volume,
        needs_reference=not is_per_volume,
        files=files,
    )


def read_mcflirt(folder: Path, convention: str) -> Transform:
    files = [path for path in folder.iterdir() if re.fullmatch(r"MAT_[0-9]+", path.name)]
    if not files:
        raise ResampleError("it is a folder without MCFLIRT's MAT_0000; name a transform's file.")
    check_convention(convention, "MCFLIRT's folder", FSL)
    check_record_count(len(files))
    files.sort(key=lambda path: int(path.name[4:]))
    matrices = []
    for index, path in enumerate(files):
        if int(path.name[4:]) != index:
            raise ResampleError(f"it lacks MAT_{index:04}, or has one twice; copy it again.")
        try:
            found = geometry.checked_matrices(_matrices(read_text(path)))
            if len(found) > 1:
                raise ResampleError(f"it holds {len(found)} matrices, not one; copy it again.")
        except (ResampleError, OSError) as error:
            raise ResampleError(f"as for {path.name}, {explain(error, str(path))}") from error
        matrices.append(found[0])
    return _fsl_transform(np.array(matrices), is_per_volume=True, files=tuple(files))


def _matrices(text: str, may_lack_last_row: bool = False) -> Matrix:
    """One matrix, or several below each other."""
    found = re.finditer(r"^[^\S\n]*+([^#\s][^#\n]*)", text, re.MULTILINE)
    lines = [line[1] for line in islice(found, 4 * MOST_RECORDS + 4)]
    check_record_count(len(lines) // 4)
    if not lines:
        raise ResampleError(f"it holds no numbers, {CUT_SHORT}")
    rows = []
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_ROW:
            raise ResampleError(f"its row {number} is far longer than a matrix's 4 numbers.")
        rows.append(numbers(line.replace(",", " "), f"row {number}"))
        _check_row(len(rows[-1]), number, line)
    if len(rows) == 3 and may_lack_last_row:
        rows.append(np.array([0, 0, 0, 1.0]))
    if len(rows) % 4:
        raise ResampleError(f"it ends after row {len(rows)}, where a matrix has 4, {CUT_SHORT}")
    return np.reshape(rows, (-1, 4, 4))


def _check_row(count: int, number: int, line: str) -> None:
    if count == 4:
        return
    if count == 12 and number == 1:
        raise ResampleError(
            "its rows of 12 numbers are AFNI's matrices, which are not read; convert them to "
            "ITK's format."
        )
    cure = "write decimals with a point" if "," in line else "give a whole 4x4 matrix"
    raise ResampleError(f"its row {number} has {count} numbers, where a matrix has 4; {cure}.")
