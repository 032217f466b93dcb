"""What the requests of all commands have in common."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import ClassVar, Self

from resample_cli.core.errors import ResampleError, explain
from resample_cli.formats.base import Warn
from resample_cli.formats.disk import check_not_special
from resample_cli.formats.image import Image
from resample_cli.formats.table import FormatSpec
from resample_cli.planning.plan import Plan


class Request(ABC):
    """A command's own options. Making one checks them, and raises UsageError if they are wrong."""

    name: ClassVar[str]  # The command's name ends the name of an output by default.
    default_extension: ClassVar[str] = "{ext}"
    # The files that options name and that are not open yet: the user's text, by the option's name.
    partners: Mapping[str, str] = {}
    files: tuple[str, ...] = ()  # The open partners are read from these, so none may be replaced.

    def with_partners(self, paths: Mapping[str, str]) -> Self:
        """A copy in which these partners are open. Others may be opened by a later call."""
        request = copy.copy(self)
        request.partners = {key: text for key, text in self.partners.items() if key not in paths}
        for option, path in paths.items():
            try:
                check_not_special(path)
                files = request._open_partner(option, path)
            except Exception as error:
                raise ResampleError(f"{option} {path}: {explain(error, path)}") from None
            request.files += (path, *map(str, files))
        return request

    def _open_partner(self, option: str, path: str) -> Iterable[Path]:
        """Keep what the plans need of it, and give the files that it is made of."""
        raise NotImplementedError

    def check_output(self, output: FormatSpec | None) -> None:  # noqa: B027
        """Refuse a format that cannot hold the result. None stands for each input's own."""

    @abstractmethod
    def plans(self, image: Image, output: FormatSpec, warn: Warn) -> list[Plan]:
        """A plan for each level of the output. A later one samples the level before it."""
