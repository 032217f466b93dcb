"""Label images that lie in another image's `labels` group."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ReadOptions, Warn, ignore
from resample_cli.formats.ome_zarr.axes import Axis
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.describe import group_of
from resample_cli.formats.ome_zarr.documents import (
    ZARR_FORMATS,
    Json,
    group_files,
    ome_attributes,
    version_of,
    versioned,
    with_ome,
)
from resample_cli.formats.ome_zarr.multiscale import Multiscale, images_in, no_image_in
from resample_cli.formats.ome_zarr.nodes import Node, root_group
from resample_cli.formats.ome_zarr.store_files import FolderFiles
from resample_cli.formats.stores import Host

_VERSIONS = {zarr_format: version for version, zarr_format in ZARR_FORMATS.items()}
# The jobs of one batch take turns by this, even on a file system that has no locks.
_TURNS = threading.Lock()


def host_of(output: Path, warn: Warn) -> Host:
    if output.name.startswith((".", "__")) or output.name == "zarr.json":
        raise ResampleError(f"Zarr keeps the name '{output.name}' for itself; choose another.")
    with faults_explained("its metadata"):
        image = _host_image(output)
        labels = image.group.group("labels")
        _names_in(labels)
        if any(_is_consolidated(group) for group in (image.group, labels) if group):
            warn(
                f"the consolidated metadata of {output.parent.parent} is left as it is, so "
                "programs that rely on it see these labels only after zarr.consolidate_metadata()."
            )
        levels = (ReadOptions(level=number) for number in range(len(image.paths)))
        images = tuple(image.level(level, ignore)[1].image for level in levels)
        return Host(images, _VERSIONS[image.group.zarr_format])


def _host_image(output: Path) -> Multiscale:
    store = output.parent.parent
    if not store.is_dir():
        raise ResampleError("there is no such store; write the image first.")
    root = root_group(FolderFiles(store))
    if (image := next(images_in(root), None)) is None:
        raise no_image_in(root)
    if image.group is not root:
        raise ResampleError(
            f"its images lie in numbered groups; write to one's, such as {store}/0/labels/NAME."
        )
    if (version := version_of(root.attributes, image.entry))[:3] < min(ZARR_FORMATS):
        raise ResampleError(
            f"it is OME-Zarr {version}, which is not written; renew it with `resample pyramid`."
        )
    return image


def _is_consolidated(group: Node) -> bool:
    if group.zarr_format == 2:
        return group.files.read(f"{group.prefix}.zmetadata") is not None
    return bool(group.document.get("consolidated_metadata"))


def _names_in(labels: Node | None) -> list[str]:
    names = ome_attributes(labels.attributes).get("labels", []) if labels else []
    if not isinstance(names, list):
        raise ResampleError("its labels group has no list of names; mend its metadata.")
    return names


@contextmanager
def listed_as_labels(draft: Path, output: Path) -> Iterator[None]:
    """The list changes last, and by a rename, so it never names an image that is not there."""
    with _locked(output.parent):
        with faults_explained(f"the metadata of {output.parent.parent}"):
            host = _host_image(output)
            _mark(draft, output.name, host)
            contents = _extended_group(host.group, output.name)
        staged = {name: output.with_name(f".{name}.new") for name in contents}
        is_new = not os.path.lexists(output)
        try:
            for name, path in staged.items():
                path.unlink(missing_ok=True)
                path.write_bytes(contents[name])
            yield
            for name, path in staged.items():
                path.replace(output.with_name(name))
        except OSError:
            if is_new and not draft.exists():
                output.rename(draft)
            raise
        finally:
            for path in staged.values():
                path.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with _TURNS:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _extended_group(host: Node, name: str) -> dict[str, bytes]:
    """Those files of the `labels` group that must change for it to list the name."""
    labels, version = host.group("labels"), _VERSIONS[host.zarr_format]
    if name in (names := _names_in(labels)):
        return {}
    attributes = labels.attributes if labels else {}
    ome = attributes.get("ome", {}) | {"labels": [*names, name]}
    contents = group_files(with_ome(attributes, ome, version), version)
    if labels:
        contents.pop(".zgroup", None)
    return contents


def _mark(draft: Path, name: str, host: Multiscale) -> None:
    """Give a finished store its name, its source, and the times of its source's frames."""
    (own,) = images_in(root_group(FolderFiles(draft)))
    ome, version = ome_attributes(own.group.attributes), _VERSIONS[own.group.zarr_format]
    own.entry["name"] = name
    ours, theirs = (each.level(ReadOptions(), ignore)[1].image for each in (own, host))
    if ours.length("T") == theirs.length("T") > 1:
        _set_first_axis(own.entry, group_of(theirs).axes["T"])
    label = ome.get("image-label", {}) | {"source": {"image": "../../"}}
    ome |= {"multiscales": [own.entry], "image-label": versioned(label, version)}
    for key, content in group_files(with_ome(own.group.attributes, ome, version), version).items():
        (draft / key).write_bytes(content)


def _set_first_axis(entry: Json, axis: Axis) -> None:
    """Its name stays, as the arrays repeat that."""
    entry["axes"][0] = axis.entry | {key: entry["axes"][0][key] for key in ("name", "type")}
    for dataset in entry["datasets"]:
        scale, translation = dataset["coordinateTransformations"]
        scale["scale"][0], translation["translation"][0] = axis.scale, axis.translation
