"""The keys that describe each volume of a diffusion scan."""

import math
import re
from collections.abc import Mapping, Sequence

from resample_cli.formats.base import Warn
from resample_cli.formats.volumes.text_header import damaged, quoted, spelled

_B_VALUE = "DWMRI_b-value"
_OF_VOLUME = re.compile(r"DWMRI_(gradient|B-matrix|NEX)_([0-9]{1,9})")
# Scanners round their gradients, so strengths that differ by less than this share are the same.
_SAME_STRENGTH = 1e-3


def owns(key: str) -> bool:
    return key.startswith("DWMRI_") or key == "modality"


def has_gradients(keys: Mapping[str, str]) -> bool:
    return any(map(_OF_VOLUME.fullmatch, keys))


def picked(keys: Mapping[str, str], volumes: Sequence[int], warn: Warn) -> dict[str, str]:
    """The keys for these volumes alone. One with no key of its own repeats the one before."""
    matches = filter(None, map(_OF_VOLUME.fullmatch, keys))
    stated = {int(match[2]): (match[1], keys[match[0]]) for match in matches if match[1] != "NEX"}
    if 0 not in stated:
        return dict(keys)
    if len(volumes) == 1:
        warn("one volume is no diffusion scan, so its gradient and b-value are dropped.")
        return {key: value for key, value in keys.items() if not owns(key)}
    kept = [stated[max(number for number in stated if number <= volume)] for volume in volumes]
    new = {key: value for key, value in keys.items() if not _OF_VOLUME.fullmatch(key)}
    # Programs give the stated b-value to the strongest gradient, so both are scaled if that goes.
    strongest = max(_strength(*each) for each in stated.values())
    share = max(_strength(*each) for each in kept) / (strongest or 1)
    if _B_VALUE in keys and 0 < share < 1 - _SAME_STRENGTH:
        new[_B_VALUE] = spelled(number * share for number in _numbers(keys[_B_VALUE]))
        divisors = {"gradient": math.sqrt(share), "B-matrix": share}
        kept = [(kind, spelled(n / divisors[kind] for n in _numbers(text))) for kind, text in kept]
    return new | {f"DWMRI_{kind}_{number:04}": text for number, (kind, text) in enumerate(kept)}


def _strength(kind: str, text: str) -> float:
    """What a volume's b-value is proportional to. A matrix is given as xx xy xz yy yz zz."""
    numbers = _numbers(text)
    if kind == "gradient":
        return sum(number * number for number in numbers)
    return sum(number for at, number in enumerate(numbers) if at in (0, 3, 5))


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split()]
    except ValueError:
        raise damaged(f"the gradient or b-value {quoted(text)} is not made of numbers") from None
