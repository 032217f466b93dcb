"""Finds an image in a store, and one of its levels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn, ignore
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.multiscale import Multiscale, images_in, no_image_in, own_images
from resample_cli.formats.ome_zarr.nodes import NoGroup, root_group
from resample_cli.formats.ome_zarr.reader import ZarrReader
from resample_cli.formats.ome_zarr.store_files import AccessDenied, FolderFiles, StoreFiles
from resample_cli.formats.series import pick_series
from resample_cli.formats.table import format_named, is_url, split_query

# Some writers put each level's array in a group of its own, as in scale2/image.
_MOST_LEVEL_DEPTH = 2


def open_store(location: str, options: ReadOptions, warn: Warn) -> Reader:
    files = _files_of(location)
    with faults_explained("its metadata"):
        images, level_path = _find_images(files)
        image = images[pick_series(len(images), options.series, warn)]
        if level_path:
            options = replace(options, level=_level_named(image, level_path, options.level))
        array, layout = image.level(options, warn)
        if image.group.group("labels"):
            store = split_query(location)[0].rstrip("/").removesuffix(f"/{level_path}")
            labels = f"{store}/{image.group.prefix}labels/NAME"
            warn(f"its label images are left out; give {labels} as input.")
        return ZarrReader(array, layout, warn, partial(_survey, images, image, options, warn))


def _files_of(location: str) -> StoreFiles:
    if not is_url(location):
        return FolderFiles(Path(location))
    with faults_explained("its URL"):
        from resample_cli.formats.ome_zarr.remote import files_at

        return files_at(location)


def _find_images(files: StoreFiles) -> tuple[list[Multiscale], str]:
    """Those that lie there, or else those above that have a level there, with its path."""
    try:
        root = root_group(files)
        if images := list(images_in(root)):
            return images, ""
        fault, is_group = no_image_in(root), True
    except (NoGroup, AccessDenied) as error:
        fault, is_group = error, False
    for images, path in _images_above(files):
        if owners := [image for image in images if _levels_at(image, path)]:
            return owners, path
        if images and not is_group and "/" not in path:
            raise images[0].no_such_level(f"level '{path}'")
    raise fault


def _images_above(files: StoreFiles) -> Iterator[tuple[list[Multiscale], str]]:
    """Of each group above, with the path from there. A name with an extension ends the store."""
    path = ""
    for _ in range(_MOST_LEVEL_DEPTH):
        if not files.name or format_named(files.name):
            return
        files, path = files.parent(), f"{files.name}/{path}".rstrip("/")
        with suppress(NoGroup, AccessDenied):
            yield own_images(root_group(files)), path


def _levels_at(image: Multiscale, path: str) -> list[int]:
    return [number for number, own in enumerate(image.paths) if f"{own}/".startswith(f"{path}/")]


def _level_named(image: Multiscale, path: str, asked: int) -> int:
    levels = _levels_at(image, path)
    if asked and asked not in levels:
        raise ResampleError(f"its path names level {levels[0]}, so leave --input-level out.")
    return asked or levels[0]


def _survey(
    images: Sequence[Multiscale], image: Multiscale, options: ReadOptions, warn: Warn
) -> Layout:
    """The level that is open is sound, so a fault in another is only a warning."""

    def shapes(wanted: Sequence[tuple[Multiscale, ReadOptions]]) -> list[list[int]] | None:
        try:
            with faults_explained("its metadata"):
                return [each.level(own, ignore)[1].image.spatial_shape for each, own in wanted]
        except ResampleError as error:
            warn(str(error))
            return None

    levels = shapes([(image, replace(options, level=n)) for n in range(len(image.paths))])
    finest = replace(options, level=0)
    series = [(each, finest if each is image else ReadOptions()) for each in images]
    return Layout(levels=levels, series=shapes(series) if series[1:] else None)
