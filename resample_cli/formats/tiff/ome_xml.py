"""OME-XML as a tree."""

import re
from collections.abc import Collection
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse(xml: str | bytes) -> Element:
    """The tree with its own namespace as a plain attribute, so that it is written unprefixed."""
    root = ElementTree.fromstring(xml)
    namespace = root.tag.removesuffix("OME")
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    root.set("xmlns", namespace.strip("{}") or SCHEMA)
    return root


def serialised(root: Element) -> str:
    xml = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="UTF-8"?>' + _NOT_IN_XML.sub("\ufffd", xml)


def pixels_of(root: Element) -> Element:
    """The first image's Pixels element."""
    return root.findall("Image/Pixels")[0]


def remove(root: Element, elements: Collection[Element]) -> None:
    """Take elements out of the tree, along with every reference to them."""
    doomed = set(elements)
    names = {element.get("ID") for element in elements} - {None}
    for parent in list(root.iter()) if doomed else []:
        parent[:] = [
            child
            for child in parent
            if child not in doomed and not (child.tag.endswith("Ref") and child.get("ID") in names)
        ]


def modulo_annotations(root: Element, axes: str) -> list[Element]:
    """Those that fold a further axis into one of these."""
    endings = tuple(f"ModuloAlong{axis}" for axis in axes)
    return [
        annotation
        for annotation in root.findall("{*}StructuredAnnotations/*")
        if any(element.tag.endswith(endings) for element in annotation.iter())
    ]
