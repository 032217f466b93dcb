"""Plain data that costs little to import."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A dataclass that compares by identity, and that mypy keeps frozen.

    Each generated method is compiled at every start. With all of them, our classes would take a
    tenth of a small job's time.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one would be built from the signature
    dataclass(cls, eq=False, repr=False)
    return cls
