"""The JSON documents of a group, as each version of OME-Zarr lays them out."""

import json
from typing import Any

Json = dict[str, Any]

# The versions that are written, each with the version of Zarr that it stands on.
ZARR_FORMATS = {"0.4": 2, "0.5": 3}
NEWEST = "0.5"


def ome_attributes(attributes: Json) -> Json:
    """From version 0.5 on, OME's attributes stand under a key of their own."""
    return dict(attributes.get("ome", attributes))


def version_of(attributes: Json, entry: Json) -> str:
    return str(ome_attributes(attributes).get("version", entry.get("version", "0.4")))


def with_ome(attributes: Json, ome: Json, version: str) -> Json:
    """The reverse of `ome_attributes`."""
    return attributes | (ome if version == "0.4" else {"ome": ome | {"version": version}})


def versioned(part: Json, version: str) -> Json:
    """Until 0.5, each part of OME's attributes stated the version itself."""
    return without(part, "version") | ({"version": version} if version == "0.4" else {})


def group_files(attributes: Json, version: str) -> dict[str, bytes]:
    """By name. The one that makes a folder a group comes last."""
    if ZARR_FORMATS[version] == 2:
        return {".zattrs": encoded(attributes), ".zgroup": encoded({"zarr_format": 2})}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return {"zarr.json": encoded(group)}


def encoded(document: Json) -> bytes:
    return json.dumps(document, indent=2).encode()


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}
