"""Whether an output's samples are stored as differences, which shrinks most by a quarter.

ImageJ ignores a predictor that it does not know and shows garbage, so an input that opens there
must not gain one.
"""

from resample_cli.formats.image import Image
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.storage import CODECS, DIFFERENCES, FLOAT_DIFFERENCES, NO_PREDICTOR


def choose_predictor(rewrite: Rewrite, bits: int, codec: str, kind: str) -> int:
    image, old = rewrite.image, rewrite.old
    if codec == "none" or bits != 8 * image.dtype.itemsize:
        return NO_PREDICTOR
    # ImageJ opens tiles only through Bio-Formats, which undoes differences.
    is_tiled = rewrite.grid.is_level and image.dtype.kind in "iu" and bits <= 16
    if (is_tiled and not image.is_labels) or _imagej_undoes_differences(image, CODECS[codec]):
        return DIFFERENCES
    opened_in_imagej = old.predictor == NO_PREDICTOR or (
        old.predictor == DIFFERENCES and _imagej_undoes_differences(rewrite.source, old.compression)
    )
    if opened_in_imagej or kind == "imagej":
        return NO_PREDICTOR
    if image.dtype.kind == "f" and kind in ("plain", "shaped"):
        return FLOAT_DIFFERENCES
    return DIFFERENCES if image.dtype.kind in "iu" and bits <= 32 else NO_PREDICTOR


def _imagej_undoes_differences(image: Image, compression: int) -> bool:
    """This is so in ImageJ 1.53."""
    widest_bytes = {1: 4, 3: 1, 4: 1}.get(image.length("S"), 0)
    is_known = image.dtype.kind in "iu" and image.dtype.itemsize <= widest_bytes
    return compression == CODECS["lzw"] and is_known
