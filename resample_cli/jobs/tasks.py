"""A task: one input, and where its output goes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from resample_cli.formats.base import HeldImage
from resample_cli.jobs.sidecars.copies import Sidecar
from resample_cli.requests.partner_files import absolute_location


@dataclass(frozen=True)
class Task:
    """One input, and the output that it is to become."""

    input: str
    output: Path | None = None
    slices: tuple[str, ...] = ()  # With --stack, these files make up the input.
    error: str | None = None  # This says why it cannot be run.
    subfolder: str = ""  # It says where the input lies within the folder that the user named.
    partners: tuple[tuple[str, str], ...] = ()  # These are its own: each an option and a path.
    sidecars: tuple[Sidecar, ...] | None = None  # It is None without --sidecars.
    held: HeldImage | None = None  # If the input lies in memory, `input` is only its name.
    # These are the input's files, if its format joins them. With --stack, they must be slices.
    members: tuple[str, ...] = ()
    stacks_members: bool = False
    warnings: tuple[str, ...] = ()  # They were given while the input was looked for.

    @property
    def reads(self) -> list[str]:
        return [*(self.slices or [self.input]), *(path for _, path in self.partners)]

    @property
    def writes(self) -> list[Path]:
        return [self.output, *(each.copy for each in self.sidecars or ())] if self.output else []

    def absolute(self) -> Task:
        """The same task for a process in any working folder."""
        sidecars = self.sidecars and tuple(
            Sidecar(source.absolute(), copy.absolute(), is_kept)
            for source, copy, is_kept in self.sidecars
        )
        return replace(
            self,
            input=absolute_location(self.input),
            output=self.output and self.output.absolute(),
            slices=tuple(map(absolute_location, self.slices)),
            members=tuple(map(absolute_location, self.members)),
            partners=tuple((option, absolute_location(path)) for option, path in self.partners),
            sidecars=sidecars,
        )
