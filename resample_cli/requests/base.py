"""What the requests of all commands have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.formats.table import FormatSpec
from resample_cli.planning.plan import Plan


class Request(ABC):
    """A command's own options. Making one checks them, and raises UsageError if they are wrong."""

    name: ClassVar[str]  # The command's name ends the name of an output by default.
    default_extension: ClassVar[str] = "{ext}"
    files: tuple[str, ...] = ()  # The options name these, so no output may replace one.

    def check_output(self, output: FormatSpec | None) -> None:  # noqa: B027
        """Refuse a format that cannot hold the result. None stands for each input's own."""

    @abstractmethod
    def plans(self, image: Image, output: FormatSpec, warn: Warn) -> list[Plan]:
        """A plan for each level of the output. A later one samples the level before it."""
