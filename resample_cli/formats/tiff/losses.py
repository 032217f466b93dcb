"""Warnings about what a TIFF output cannot hold."""

from __future__ import annotations

import numpy as np

from resample_cli.formats.base import warn_of_conversion
from resample_cli.formats.image import Image
from resample_cli.formats.tiff import colour, geo, imagej
from resample_cli.formats.tiff.metadata import metadata_of
from resample_cli.formats.tiff.rewrite import HARMLESS_SHIFT, Rewrite


def warn_of_tiff_losses(rewrite: Rewrite, kind: str) -> None:
    old = rewrite.old
    if old.kind == "foreign":
        warn_of_conversion(rewrite.source, "TIFF", rewrite.warn)
    is_palette_for_display = kind == "ome" and colour.is_true_palette(old)
    loses_mark = (old.kind == "foreign" and rewrite.source.is_labels) or is_palette_for_display
    if loses_mark and rewrite.options.keeps_values and rewrite.image.dtype.kind != "b":
        name = "OME-TIFF" if is_palette_for_display else "TIFF"
        rewrite.warn(
            f"{name} cannot mark it as labels, so resizing the output needs --labels or --method."
        )
    is_for_imagej = kind == "imagej" or (kind == "ome" and imagej.stands_beside_ome(rewrite))
    if old.imagej_header and not is_for_imagej:
        lost = ["its ImageJ header"] if old.kind == "ome" else []
        extras = imagej.extras_held(metadata_of(rewrite.source))
        rewrite.lose(lost + extras, "the output is not an ImageJ file")
    if old.kind == "ome" and kind != "ome":
        rewrite.lose(["the rest of its OME-XML"], f"OME-TIFF cannot hold {rewrite.image.dtype}")
    donor = rewrite.grid.reference or rewrite.source
    if metadata_of(donor).kind == "foreign":
        rewrite.lose(
            _lost_place(donor, rewrite.image), "TIFF holds a voxel size but no place in the world"
        )
    elif donor.affine is not None and not rewrite.grid.reference and not geo.has_transform(donor):
        _warn_of_shift(rewrite)


def _lost_place(donor: Image, image: Image) -> list[str]:
    if donor.affine is None:
        return []
    # Outside a body, a turn that was asked for is no loss.
    is_turned = not _is_upright(image) and (donor.is_anatomical or not _is_upright(donor))
    origin, corner = donor.affine[:3, 3], donor.affine[:3, :3].sum(axis=1) / 2
    has_origin = origin.any() and not np.allclose(origin, corner, atol=0)
    return ["orientation"] * is_turned + ["origin"] * bool(has_origin)


def _is_upright(image: Image) -> bool:
    axes = np.eye(3) if image.affine is None else image.affine[:3, :3]
    return np.allclose(axes, np.diag(np.abs(np.diag(axes))), atol=0)


def _warn_of_shift(rewrite: Rewrite) -> None:
    """For a corner that moves unasked, as when a spacing does not divide the field of view.

    That is by less than half a new pixel. Whoever crops or pads moves it further, and knows so.
    """
    matrix = rewrite.grid.matrix[:3]
    steps = matrix[:, :3].sum(axis=1)
    first_edges = matrix @ (-0.5, -0.5, -0.5, 1) + 0.5
    shifts = np.abs(first_edges - np.where(steps < 0, rewrite.source.size_xyz, 0))
    shift = shifts[shifts < np.abs(steps) / 2].max(initial=0)
    if shift > HARMLESS_SHIFT:
        rewrite.warn(
            f"the new grid starts {shift:.3g} input pixels from the old, which TIFF cannot "
            "record; to keep the two aligned, use --size, or write NIfTI or OME-Zarr."
        )
