"""The groups and arrays of a store, as their JSON documents describe them."""

from __future__ import annotations

import json
from contextlib import suppress

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.ome_zarr.documents import Json
from resample_cli.formats.ome_zarr.store_files import AccessDenied, StoreFiles

_GROUP_DOCUMENTS = {3: "zarr.json", 2: ".zgroup"}
_ARRAY_DOCUMENTS = {3: "zarr.json", 2: ".zarray"}


class NoGroup(ResampleError):
    """Nothing is at a path, or an array is."""


@record
class Node:
    """A group or an array."""

    files: StoreFiles
    prefix: str  # The keys of its files begin with this.
    zarr_format: int
    document: Json  # A group's holds its attributes, in Zarr 2 as well.

    @property
    def attributes(self) -> Json:
        return dict(self.document.get("attributes") or {})

    @property
    def array_key(self) -> str:
        """The key of the document, if this is an array."""
        return self.prefix + _ARRAY_DOCUMENTS[self.zarr_format]

    def group(self, name: str) -> Node | None:
        with suppress(AccessDenied):
            return _group(self.files, f"{self.prefix}{name}/", self.zarr_format)
        return None

    def array(self, path: str) -> Node:
        parts = path_parts(path)
        if ".." in parts:
            raise ResampleError(f"its level '{path}' lies outside its group; mend its metadata.")
        prefix = self.prefix + "".join(f"{part}/" for part in parts)
        document = _document(self.files, prefix + _ARRAY_DOCUMENTS[self.zarr_format])
        if document is None or document.get("node_type", "array") != "array":
            raise ResampleError(f"its level '{path}' is missing; copy the store again.")
        return Node(self.files, prefix, self.zarr_format, document)


def path_parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part]


def root_group(files: StoreFiles) -> Node:
    denial = None
    for zarr_format in _GROUP_DOCUMENTS:
        try:
            if root := _group(files, "", zarr_format):
                return root
        except AccessDenied as error:
            denial = error
    raise denial or NoGroup(
        "there is no Zarr group there; give the folder that holds the image's levels."
    )


def _group(files: StoreFiles, prefix: str, zarr_format: int) -> Node | None:
    document = _document(files, prefix + _GROUP_DOCUMENTS[zarr_format])
    if document is None or document.get("node_type") == "array":
        return None
    if zarr_format == 2:
        with suppress(AccessDenied):
            document["attributes"] = _document(files, f"{prefix}.zattrs")
    return Node(files, prefix, zarr_format, document)


def _document(files: StoreFiles, key: str) -> Json | None:
    stored = files.read(key)
    return None if stored is None else dict(json.loads(stored))
