"""Units of length and time, as OME and NGFF name them, and lengths as people type them."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from resample_cli.core.errors import UsageError

# Each SI prefix has a symbol and a power of ten. The large ones come first, so that where two
# symbols differ only in case, a spelling such as MM is taken as the small one.
_PREFIXES = {
    "yotta": ("Y", 24),
    "zetta": ("Z", 21),
    "exa": ("E", 18),
    "peta": ("P", 15),
    "tera": ("T", 12),
    "giga": ("G", 9),
    "mega": ("M", 6),
    "kilo": ("k", 3),
    "hecto": ("h", 2),
    "deca": ("da", 1),
    "": ("", 0),
    "deci": ("d", -1),
    "centi": ("c", -2),
    "milli": ("m", -3),
    "micro": ("u", -6),
    "nano": ("n", -9),
    "pico": ("p", -12),
    "femto": ("f", -15),
    "atto": ("a", -18),
    "zepto": ("z", -21),
    "yocto": ("y", -24),
}
_INCH = Fraction(254, 10**4)

METRES = {
    **{f"{symbol}m": Fraction(10) ** power for symbol, power in _PREFIXES.values()},
    "angstrom": Fraction(1, 10**10),
    "thou": _INCH / 1000,
    "point": _INCH / 72,
    "line": _INCH / 12,
    "inch": _INCH,
    "foot": _INCH * 12,
    "US survey foot": Fraction(1200, 3937),
    "yard": _INCH * 36,
    "mile": _INCH * 63360,
    "astronomical unit": Fraction(149_597_870_700),
    "light year": Fraction(9_460_730_472_580_800),
    "parsec": Fraction(30_856_775_814_913_673),
}
# These are the symbols that OME-XML has for the units that are not named by one.
UNIT_SYMBOLS = {
    "um": "\N{MICRO SIGN}m",
    "angstrom": "Å",
    "point": "pt",
    "line": "li",
    "inch": "in",
    "foot": "ft",
    "yard": "yd",
    "mile": "mi",
    "astronomical unit": "ua",
    "light year": "ly",
    "parsec": "pc",
}
_WORDS = {f"{symbol}m": f"{prefix}meter" for prefix, (symbol, _) in _PREFIXES.items()}
_LENGTHS = {
    **{unit: unit for unit in METRES},
    **{symbol: unit for unit, symbol in UNIT_SYMBOLS.items()},
    **{
        f"{prefix}{metre}": f"{symbol}m"
        for prefix, (symbol, _) in _PREFIXES.items()
        for metre in ("meter", "metre", "meters", "metres")
    },
    **dict.fromkeys(("micron", "microns"), "um"),
    **dict.fromkeys(("A", "angstroms", "ångström"), "angstrom"),
    "inches": "inch",
    "feet": "foot",
}
_SECONDS = {
    **{
        spelling: float(f"1e{power}")
        for prefix, (symbol, power) in _PREFIXES.items()
        for spelling in (f"{symbol}s", f"{symbol}sec", f"{prefix}second", f"{prefix}seconds")
    },
    **dict.fromkeys(("\N{MICRO SIGN}s", "\N{MICRO SIGN}sec"), 1e-6),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}


def _listed_as(spelling: str, table: Mapping[str, object]) -> str:
    """The table's own spelling. Case counts only where it tells units apart, as in Mm and mm."""
    spelling = spelling.strip()
    if spelling in table:
        return spelling
    folded = spelling.casefold()
    return next((known for known in reversed(list(table)) if known.casefold() == folded), "")


def unit_named(spelling: str) -> str | None:
    """The key in METRES that a file's or a user's spelling means, if any."""
    return _LENGTHS.get(_listed_as(spelling, _LENGTHS))


def unit_word(unit: str) -> str:
    """The unit written out as NGFF has it, such as micrometer."""
    return _WORDS.get(unit, unit)


def seconds_in(unit: str) -> float | None:
    """How many seconds a unit of time is, in any spelling."""
    return _SECONDS.get(_listed_as(unit, _SECONDS))


def is_convertible(unit: str | None, target: str | None) -> bool:
    return unit == target or (unit in METRES and target in METRES)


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
