"""Option text as typed values. Each refusal names the option and a form that works."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.grid import MAX_AXIS_LENGTH
from resample_cli.core.units import Length, parse_length, parse_number
from resample_cli.core.upfirdn import MAX_FACTOR

_LEAST_MEMORY = 1 << 10


@contextmanager
def blaming(option: str) -> Iterator[None]:
    """A value that the core refuses before any input is seen is a usage error."""
    try:
        yield
    except UsageError:
        raise
    except ResampleError as error:
        raise UsageError(f"{option}: {error}") from None


def only_one(options: Mapping[str, object]) -> None:
    given = [name for name, value in options.items() if value is not None]
    if len(given) != 1:
        conflict = f", not {' and '.join(given)} together" if given else ""
        raise UsageError(f"give one of {', '.join(options)}{conflict}.")


def choice(text: str, option: str, choices: Collection[str]) -> str:
    if text not in choices:
        raise UsageError(f"{option} takes one of {', '.join(choices)}, not '{text}'.")
    return text


def split(text: str) -> list[str]:
    return re.split(r"[,\s]+", text.strip(", "))


def per_axis(text: str, option: str) -> list[str]:
    words = split(text)
    if len(words) > 3:
        raise UsageError(f"{option} takes at most three values, for X Y Z, not {len(words)}.")
    return words


def whole(word: str, option: str) -> int:
    value = parse_number(word, option)
    if value.denominator != 1:
        raise UsageError(f"{option} takes whole numbers, not '{word}'.")
    return int(value)


def real(word: str, option: str) -> float:
    """A whole number stays exact, as a label may be too large for a float."""
    value = parse_number(word, option)
    return int(value) if value.denominator == 1 and abs(value) < 1 << 64 else float(value)


def within(number: int | None, option: str, least: int, most: int | None = None) -> int | None:
    if number is not None and not least <= number <= (number if most is None else most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise UsageError(f"{option} must be {bounds}, not {number}.")
    return number


def scales(text: str) -> tuple[Fraction, ...]:
    values = tuple(parse_number(word, "--scale") for word in per_axis(text, "--scale"))
    if not all(0 < value <= MAX_FACTOR for value in values):
        raise UsageError(
            f"--scale must be above 0 and at most {MAX_FACTOR}, not '{text}'{_hint(text)}."
        )
    return values


def counts(text: str, option: str, most: int) -> tuple[int, ...]:
    values = tuple(whole(word, option) for word in per_axis(text, option))
    if not all(1 <= value <= most for value in values):
        raise UsageError(f"{option} must be from 1 to {most:,}, not '{text}'.")
    return values


def sizes(text: str) -> tuple[int, ...]:
    return counts(text, "--size", MAX_AXIS_LENGTH)


def factors(text: str, option: str) -> tuple[int, ...]:
    """A lone factor covers X and Y."""
    values = counts(text, option, MAX_FACTOR)
    return values * 2 if len(values) == 1 else values


def lengths(text: str, option: str) -> tuple[Length, ...]:
    try:
        return tuple(parse_length(word, option) for word in per_axis(text, option))
    except UsageError as error:
        raise UsageError(f"{str(error).removesuffix('.')}{_hint(text)}.") from None


def comma_doubt(text: str, option: str) -> str | None:
    """A warning for two values that may have been meant as one with a decimal comma."""
    if (
        not re.fullmatch(r"\d+,\d+[^\d.,\s]*", text)
        or text.partition(",")[0] == re.findall(r"\d+", text)[1]
    ):
        return None
    return f"{option} {text} is taken as two values, for X and Y{_hint(text)}."


def _hint(text: str) -> str:
    """A comma separates axes here, but much of the world writes decimals with one."""
    pointed = re.sub(r"(?<![\d.])(\d+),(\d+)(?![\d.])", r"\1.\2", text)
    return "" if pointed == text else f"; for a decimal, write {pointed}"


def memory(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}\.?\d{0,6}) ?(?:([kmgt])i?)?b?", text.lower())
    nbytes = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if nbytes < _LEAST_MEMORY:
        raise UsageError(f"--memory takes a size of at least 1K, such as 512M or 2G, not '{text}'.")
    return nbytes


def device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", text):
        raise UsageError(f"--device takes auto, cpu, cuda or cuda:N, not '{text}'.")
    return text


def check_extension(path: Path | None, option: str, extension: str) -> None:
    if path is not None and path.suffix.lower() != extension:
        raise UsageError(f"{option} must end in {extension}, not '{path}'.")
