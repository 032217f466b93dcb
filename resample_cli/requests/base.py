"""What the requests of all commands have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import ClassVar, Self

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.formats.table import FormatSpec
from resample_cli.planning.plan import Plan
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions


class Request(ABC):
    """A command's own options. Making one checks them, and raises UsageError if they are wrong."""

    name: ClassVar[str]  # The command's name ends the name of an output by default.
    default_extension: ClassVar[str] = "{ext}"
    files: tuple[str, ...] = ()  # The options name these, so no output may replace one.

    def __init__(
        self, selection: Selection | None = None, values: ValueOptions | None = None
    ) -> None:
        self.selection, self.values = selection or Selection(), values or ValueOptions()

    @property
    def partners(self) -> dict[str, str]:
        mask = self.selection.crop_to
        return {} if mask is None else {"--crop-to": mask}

    def with_partners(self, paths: Mapping[str, str]) -> Self:
        opened = copy(self)
        if path := paths.get("--crop-to"):
            opened.selection = self.selection.with_mask(path)
            assert opened.selection.mask is not None
            opened.files += opened.selection.mask.files
        return opened

    def check_output(self, output: FormatSpec | None) -> None:  # noqa: B027
        """Refuse a format that cannot hold the result. None stands for each input's own."""

    @abstractmethod
    def plans(self, image: Image, output: FormatSpec, warn: Warn) -> list[Plan]:
        """A plan for each level of the output. A later one samples the level before it."""
