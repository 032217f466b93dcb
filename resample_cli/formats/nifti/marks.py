"""The fields of a header in which registration tools say what a file holds."""

from typing import NamedTuple

import numpy as np

from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.nifti.geometry import has_sform
from resample_cli.formats.nifti.header import AFNI_EXTENSION, Header


class HeaderMarks(NamedTuple):
    """They are given as stored, since tools put other things in them than NIfTI intends."""

    intent: int
    intent_name: str
    parameters: tuple[float, ...]
    pixdim: tuple[float, ...]  # These are the first three.
    sform: Matrix | None
    is_from_afni: bool


def stored_sform(image: Image) -> Matrix | None:
    """The sform with the header's own bits, where `Image.affine` has the decimals they stand for.

    Other tools compute with 4.5999999 and not with 4.6, which shows in a result's sixth digit.
    """
    header = image.metadata
    if not isinstance(header, Header) or image.affine is None or not has_sform(header.fields):
        return None
    return image.affine.astype(header.fields["srow_x"].dtype).astype(np.float64)


def marks_of(image: Image) -> HeaderMarks | None:
    """None for an image of another format."""
    header = image.metadata
    if not isinstance(header, Header):
        return None
    fields = header.fields
    return HeaderMarks(
        intent=int(fields["intent_code"]),
        intent_name=fields["intent_name"].item().partition(b"\0")[0].decode("latin-1").strip(),
        parameters=tuple(float(fields[f"intent_p{number}"]) for number in (1, 2, 3)),
        pixdim=tuple(float(size) for size in fields["pixdim"][1:4]),
        sform=stored_sform(image),
        is_from_afni=any(code == AFNI_EXTENSION for code, _ in header.extensions),
    )
