"""Which of a source's tags reach the output."""

from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag

# Document and page name, make, model, position, software, date, artist, computer, XMP,
# copyright, IPTC.
_DESCRIPTIVE = frozenset({269, 285, 271, 272, 286, 287, 305, 306, 315, 316, 700, 33432, 33723})
_POSITIONS = {286: "XPosition", 287: "YPosition"}
# White point, primaries, inks, YCbCr coefficients and range, ICC profile.
COLORIMETRY = frozenset({318, 319, 332, 333, 334, 529, 532, 34675})
GEOREFERENCING = frozenset(
    {Tag.PIXEL_SCALE, Tag.TIEPOINTS, Tag.TRANSFORMATION}
    | {Tag.GEO_KEYS, Tag.GEO_DOUBLES, Tag.GEO_TEXT, Tag.RPC}
)
CARRIED = (
    _DESCRIPTIVE
    | COLORIMETRY
    | GEOREFERENCING
    | {Tag.ORIENTATION, Tag.TRANSFER_FUNCTION, Tag.COLORMAP, Tag.EXTRA_SAMPLES, Tag.GDAL_METADATA}
    | {Tag.X_RESOLUTION, Tag.Y_RESOLUTION, Tag.RESOLUTION_UNIT}
)
# These tags say how the input was stored, or are written anew, so leaving them out loses nothing.
# 32995 to 32998 are SGI's for types and depths, and 50674 has the settings of LERC.
NOT_MISSED = frozenset(
    {*range(Tag.XMP), *range(32995, 32999), 50674}
    | {Tag.GDAL_NODATA, Tag.IMAGEJ_COUNTS, Tag.IMAGEJ_EXTRAS}
)
_OPEN_KINDS = ("foreign", "plain", "imagej", "ome", "shaped")
# By these, readers would take the output for a vendor's file and look for its other parts.
_VENDOR_MARKS = (
    *("Aperio ", "state.", "<MetaData>", "SI.", "PerkinElmer-QPI", "Philips DP"),
    *("Ventana", "ScanOutputManager"),
)


def comment(rewrite: Rewrite) -> str:
    """The source's free description, unless it is a vendor's account of the old grid."""
    old = rewrite.old
    is_vendors = old.kind not in _OPEN_KINDS or old.comment.startswith(_VENDOR_MARKS)
    return "" if is_vendors else old.comment


def descriptive_fields(rewrite: Rewrite) -> list[Field]:
    old = rewrite.old
    fields = {code: field for code, field in old.fields.items() if code in _DESCRIPTIVE}
    software = fields.get(Tag.SOFTWARE)
    if software and software.data.decode("latin-1").startswith(_VENDOR_MARKS):
        del fields[Tag.SOFTWARE]
    # A Ventana slide keeps the layout of its tiles in its XMP.
    stale: dict[int, str] = {Tag.XMP: "XMP"} if old.kind == "bif" else {}
    # Editors write a position of 0 when there is none.
    is_placed = any(fields[code].numbers[0] for code in _POSITIONS if code in fields)
    stale |= _POSITIONS if is_placed and not rewrite.keeps_corner else {}
    lost = [*old.unkept, *(name for code, name in stale.items() if code in fields)]
    lost += ["ImageDescription"] if comment(rewrite) != old.comment else []
    rewrite.lose(lost, "not all of its metadata holds on the new grid")
    return [field for code, field in fields.items() if code not in stale]
