"""The plans of recent calls, kept within a bound in bytes.

There is no lock, since a child forked while another thread held it would wait for ever. Each
change is one operation on a dict, and at worst two threads make the same plan.
"""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import wraps
from typing import Protocol, TypeVar, TypeVarTuple, cast

MOST_BYTES = 128 << 20
# Each plan also has small objects of its own, which are not counted in its bytes.
_MOST_PLANS = 192


class _Weighed(Protocol):
    """What the cache knows of a plan."""

    @property
    def held_bytes(self) -> int: ...


@dataclass
class _CachedPlan:
    """A plan, and the turn in which it was last asked for."""

    plan: _Weighed
    last_used: int


Made = TypeVar("Made", bound=_Weighed)
Arguments = TypeVarTuple("Arguments")

_plans: dict[Hashable, _CachedPlan] = {}
_turns = itertools.count()


def remembered(make: Callable[[*Arguments], Made]) -> Callable[[*Arguments], Made]:
    @wraps(make)
    def recall(*arguments: *Arguments) -> Made:
        key = make, arguments
        if (entry := _plans.get(key)) is None:
            entry = _plans[key] = _CachedPlan(make(*arguments), next(_turns))
            trim()
        entry.last_used = next(_turns)
        return cast(Made, entry.plan)

    return recall


def trim() -> None:
    """Keep the latest plans that fit. A plan grows when it gains an adjoint or kernels."""
    room = MOST_BYTES
    latest_first = sorted(_plans.copy().items(), key=lambda item: -item[1].last_used)
    for number, (key, entry) in enumerate(latest_first):
        if number < _MOST_PLANS and (nbytes := entry.plan.held_bytes) <= room:
            room -= nbytes
        else:
            _plans.pop(key, None)
