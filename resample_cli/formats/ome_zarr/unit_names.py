"""The units that OME-Zarr names."""

# Each prefix of a meter or a second, with its symbol and its power of ten.
_PREFIXES = {
    "yocto": ("y", -24),
    "zepto": ("z", -21),
    "atto": ("a", -18),
    "femto": ("f", -15),
    "pico": ("p", -12),
    "nano": ("n", -9),
    "micro": ("u", -6),
    "milli": ("m", -3),
    "centi": ("c", -2),
    "deci": ("d", -1),
    "": ("", 0),
    "hecto": ("h", 2),
    "kilo": ("k", 3),
    "mega": ("M", 6),
    "giga": ("G", 9),
    "tera": ("T", 12),
    "peta": ("P", 15),
    "exa": ("E", 18),
    "zetta": ("Z", 21),
    "yotta": ("Y", 24),
}

# By the keys of `core.units.METRES`.
LENGTH_NAMES = {
    **{f"{symbol}m": f"{prefix}meter" for prefix, (symbol, _) in _PREFIXES.items()},
    **{name: name for name in ("angstrom", "inch", "foot", "yard", "mile", "parsec")},
}
SECONDS = {
    **{f"{prefix}second": float(f"1e{power}") for prefix, (_, power) in _PREFIXES.items()},
    **{f"{symbol}s": float(f"1e{power}") for symbol, power in _PREFIXES.values()},
    "minute": 60.0,
    "hour": 3600.0,
    "day": 86400.0,
}
