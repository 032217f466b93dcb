"""Plain data that costs little to import."""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field, fields
from typing import Any, Generic, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")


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


class cached_property(Generic[Value]):
    """A property that is worked out on first use, without a lock.

    In Python 3.11 the standard one holds a lock for the whole class, which a child forked
    meanwhile would wait on for ever. Here two threads may both compute, and the first value stays.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
