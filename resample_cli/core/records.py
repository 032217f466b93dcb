"""Plain data that costs little to import."""

from dataclasses import FrozenInstanceError, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """A frozen dataclass that compares by identity.

    `dataclass` compiles each method that it generates at every start, which for all our classes
    would take a tenth of a small job's time. Records therefore share two ordinary functions.
    """
    dataclass(cls, eq=False, repr=False)
    for name, method in (("__repr__", _spelled), ("__setattr__", _set_once)):
        setattr(cls, name, method)
    return cls


def _spelled(self: Any) -> str:
    values = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
    return f"{type(self).__name__}({values})"


def _set_once(self: Any, name: str, value: object) -> None:
    if name in self.__dict__:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    self.__dict__[name] = value
