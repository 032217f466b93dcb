"""What the requests of all commands have in common."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import ClassVar, Self

from resample_cli.core.errors import ResampleError, explain
from resample_cli.formats.base import HeldImage, Warn, WriteOptions
from resample_cli.formats.disk import check_not_special
from resample_cli.formats.image import Image
from resample_cli.formats.part import Part
from resample_cli.planning.plan import Plan
from resample_cli.requests.mask import Mask
from resample_cli.requests.partner_files import flag_of
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions


class Request(ABC):
    """A command's own options. Making one checks them, and raises UsageError if they are wrong."""

    name: ClassVar[str]  # The command's name ends the name of an output by default.
    default_extension: ClassVar[str] = "{ext}"
    makes_levels: ClassVar[bool] = False
    like: str | HeldImage | None = None  # Once the reference is open, this is where it lies.
    files: tuple[str, ...] = ()  # The open partners are read from these, so none may be replaced.
    warnings: tuple[str, ...] = ()  # Opening the partners gave these.

    def __init__(
        self, selection: Selection | None = None, values: ValueOptions | None = None
    ) -> None:
        self.selection, self.values = selection or Selection(), values or ValueOptions()
        # These are the files that options name and that are not open yet, by the option's name.
        mask = self.selection.crop_to
        self.partners = {} if mask is None else {"--crop-to": mask}

    def with_partners(self, paths: Mapping[str, str | HeldImage]) -> Self:
        """A copy in which these partners are open. Others may be opened by a later call."""
        request = copy.copy(self)
        request.partners = {key: text for key, text in self.partners.items() if key not in paths}
        for option, path in paths.items():
            name, warnings = f"{flag_of(option)} {path}", list[str]()
            try:
                if isinstance(path, str):
                    check_not_special(path)
                    request.files += (path,)
                files = request._open_partner(option, path, warnings.append)
            except Exception as error:
                raise ResampleError(f"{name}: {explain(error, str(path))}") from None
            request.files += tuple(map(str, files))
            request.warnings += tuple(f"{name}: {each}" for each in warnings)
        return request

    def _open_partner(self, option: str, path: str | HeldImage, warn: Warn) -> Iterable[Path]:
        """Keep what the plans need of it, and give the files that it is made of."""
        mask = Mask(path, warn)
        self.selection = self.selection.with_mask(mask)
        return mask.files

    def part_of(self, whole: Image, warn: Warn) -> Part:
        """What is selected of an input, whose report also gets the partners' warnings."""
        for warning in self.warnings:
            warn(warning)
        return self.selection.part_of(whole, warn)

    def for_input(self, whole: Image, part: Part, warn: Warn) -> Self:
        """The request that plans for this part. Few need to know of more than the part."""
        return self

    def check_output(self, extension: str) -> None:  # noqa: B027
        """Refuse a format that cannot hold the result. No extension stands for each input's own."""

    @abstractmethod
    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        """A plan for each level of the output. A later one samples the level before it."""
