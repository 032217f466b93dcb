"""The parts of a page's descriptions, which may hold several kinds of header at once."""

from __future__ import annotations

import re
from typing import NamedTuple

_OME_ROOT = re.compile(r"<(\w+:)?OME[\s>]")
_XML_PROLOGUE = re.compile(r"<\?xml|<!--")
_IMAGEJ_STARTS = ("ImageJ=", "SCIFIO=")
_JSON_STARTS = ("{", "shape=")


class Descriptions(NamedTuple):
    """What a page's description tags hold. A part that is not there is empty."""

    ome_xml: str
    imagej: str
    comment: str  # It is free text.
    is_only_xml: bool  # The OME-XML has a tag to itself, as its specification asks.


def split_descriptions(first: str, second: str = "", json: str | None = None) -> Descriptions:
    """`json` is the one of the two that is tifffile's, if either is."""
    xml, rest = _split_off_xml(first)
    texts = [text for text in (rest, second) if text and text != json]
    imagej = next((text for text in texts if text.startswith(_IMAGEJ_STARTS)), "")
    # Carried into an output, XML about the old grid would be taken for that of the new.
    comments = [text for text in texts if text != imagej and not text.endswith("OME>")]
    return Descriptions(xml, imagej, "\n".join(comments), is_only_xml=not rest)


def _split_off_xml(description: str) -> tuple[str, str]:
    root = None if description.startswith(_JSON_STARTS) else _OME_ROOT.search(description)
    end = description.rfind("OME>") + len("OME>")
    if root is None or end <= root.end():
        return "", description
    before = _XML_PROLOGUE.split(description[: root.start()], maxsplit=1)[0]
    rest = (before + description[end:]).strip("\ufeff\0 \t\r\n")
    return description[root.start() : end], rest
