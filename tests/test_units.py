"""Every unit that OME's schema and NGFF name. The factors are SI's and the 1959 yard's."""

import math
from fractions import Fraction

import pytest

from resample_cli.core.units import METRES, parse_length, seconds_in, unit_named, unit_word

TABLE = """
Y yotta 24, Z zetta 21, E exa 18, P peta 15, T tera 12, G giga 9, M mega 6, k kilo 3, h hecto 2,
da deca 1, d deci -1, c centi -2, m milli -3, µ micro -6, n nano -9, p pico -12, f femto -15,
a atto -18, z zepto -21, y yocto -24
"""
SI = [("", "", 0)] + [(a, b, int(power)) for a, b, power in map(str.split, TABLE.split(","))]


@pytest.mark.parametrize(("symbol", "prefix", "power"), SI)
def test_si_units(symbol, prefix, power):
    unit = unit_named(f"{symbol}m")
    assert (METRES[unit], unit_word(unit)) == (Fraction(10) ** power, f"{prefix}meter")
    assert unit_named(f"{prefix}meter") == unit_named(f"{prefix.title()}metres") == unit
    seconds = pytest.approx(10.0**power, abs=0)
    assert seconds_in(f"{symbol}s") == seconds_in(f"{prefix}second") == seconds


@pytest.mark.parametrize(
    ("spellings", "metres"),
    [
        (["Å", "\N{ANGSTROM SIGN}", "A", "angstrom"], 1e-10),
        (["thou"], 0.0254e-3),
        (["pt"], 0.0254 / 72),
        (["li"], 0.0254 / 12),
        (["in", "inch"], 0.0254),
        (["ft", "foot"], 0.3048),
        (["yd", "yard"], 0.9144),
        (["mi", "mile"], 1609.344),
        (["ua"], 149597870700),
        (["ly"], 299792458 * 365.25 * 86400),
        (["pc", "parsec"], 149597870700 * 648000 / math.pi),
        (["MM", " mm "], 1e-3),
        (["\N{GREEK SMALL LETTER MU}m", "UM", "Microns"], 1e-6),
    ],
)
def test_other_lengths(spellings, metres):
    for spelling in spellings:
        assert float(METRES[unit_named(spelling)]) == pytest.approx(metres, rel=1e-12, abs=0)


def test_other_times():
    spellings = ["min", "minute", "h", "hour", "d", "day", "sec", "msec", "MS", "frame", ""]
    assert list(map(seconds_in, spellings)) == [
        60,
        60,
        3600,
        3600,
        86400,
        86400,
        1,
        1e-3,
        1e-3,
        None,
        None,
    ]


def test_a_plain_a_is_an_angstrom():
    assert parse_length("10A", "--spacing").within("nm") == 1
    assert [unit_named(word) for word in ("", "furlong", "degree")] == [None] * 3
