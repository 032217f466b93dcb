"""Units of length, and lengths as people type them."""

import re
from fractions import Fraction
from typing import NamedTuple

from resample_cli.core.errors import UsageError

METRES = {
    "km": Fraction(1000),
    "m": Fraction(1),
    "cm": Fraction(1, 100),
    "mm": Fraction(1, 10**3),
    "um": Fraction(1, 10**6),
    "nm": Fraction(1, 10**9),
    "angstrom": Fraction(1, 10**10),
    "pm": Fraction(1, 10**12),
    "inch": Fraction(254, 10**4),
}

_PREFIXES = {
    "kilo": "k",
    "": "",
    "centi": "c",
    "milli": "m",
    "micro": "u",
    "nano": "n",
    "pico": "p",
}
_SPELLINGS = {
    **{unit: unit for unit in METRES},
    **{
        f"{prefix}{metre}": f"{letter}m"
        for prefix, letter in _PREFIXES.items()
        for metre in ("meter", "metre", "meters", "metres")
    },
    **dict.fromkeys(("\N{GREEK SMALL LETTER MU}m", "micron", "microns"), "um"),
    **dict.fromkeys(("in", "inches"), "inch"),
    "å": "angstrom",
}


def unit_named(spelling: str) -> str | None:
    """The key in METRES that a file's or a user's spelling means, if any."""
    return _SPELLINGS.get(spelling.strip().casefold())


def unit_ratio(unit: str | None, target: str | None) -> Fraction:
    """How many `target`s one `unit` is. A length with no known unit is taken as it stands."""
    if unit in METRES and target in METRES:
        return METRES[unit] / METRES[target]
    return Fraction(1)


class Length(NamedTuple):
    """A distance as the user typed it."""

    value: Fraction
    unit: str | None  # None: the file's own

    def within(self, unit: str | None) -> Fraction:
        return self.value * unit_ratio(self.unit, unit)


def parse_number(text: str, option: str) -> Fraction:
    """A decimal or a ratio such as 1/3, exactly as typed."""
    # The exponent is bounded because Fraction would compute 1e999999999 in full.
    if re.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?|\d+/0*[1-9]\d*)", text[:100]):
        return Fraction(text[:100])
    raise UsageError(f"{option} takes finite numbers such as 2, 0.5 or 1/3, not '{text}'.")


def parse_length(text: str, option: str) -> Length:
    spelling = re.split(r"[\d.]", text)[-1]
    unit = unit_named(spelling)
    number = text.removesuffix(spelling)
    if not number or (spelling and unit is None):
        raise UsageError(f"{option} takes lengths such as 0.5, 1mm, 0.3um or 5nm, not '{text}'.")
    value = parse_number(number, option)
    if value <= 0:
        raise UsageError(f"{option} must be above 0, not '{text}'.")
    return Length(value, unit)
