"""The files that options such as --like name, which a request opens beside its input."""

from pathlib import Path

from resample_cli.formats.base import HeldImage, Reader, ReadOptions, Warn
from resample_cli.formats.table import is_url, open_image


def flag_of(partner: str) -> str:
    """Where an option may be repeated, each partner's name ends in # and a number."""
    return partner.partition("#")[0]


def absolute_location(location: str) -> str:
    """A cluster's workers have a working folder of their own."""
    return location if is_url(location) else str(Path(location).absolute())


def open_partner_image(location: str | HeldImage, warn: Warn) -> Reader:
    """Of its reader's warnings, only that of several series is passed on.

    Most of the others speak of an output of this image, or of options that only the input takes.
    """

    def warn_of_series(warning: str) -> None:
        cause, _, cure = warning.partition(";")
        if "--series" in cure:
            warn(f"{cause}; for another, save that one first by `resample convert` with --series.")

    return open_image(location, ReadOptions(), warn_of_series)
