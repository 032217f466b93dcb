"""Imaris 5.5 and later, only read: HDF5 with a volume for each level, frame and channel."""

from resample_cli.formats.imaris.reader import open_reader

__all__ = ["open_reader"]
