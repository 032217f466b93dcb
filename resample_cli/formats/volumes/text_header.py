"""Headers that are lines of text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from resample_cli.core.errors import ResampleError

Parsed = TypeVar("Parsed")

_MOST_BYTES = 16 << 20
# ITK carries NIfTI's fields into these headers as free keys. NIfTI's code for labels is the only
# mark of them that the formats have, and the fields that repeat the grid or the type go stale.
_INTENT_KEY = "intent_code"
_LABEL_INTENTS = ("1002", "1003")
_REPEATS_HEADER = re.compile(
    r"(pix)?dim\[\d\]|srow_[xyz]|qoffset_[xyz]|quatern_[bcd]|[qs]to_xyz|qfac|bitpix|datatype"
    r"|vox_offset|scl_(slope|inter)|ITK_original_(direction|spacing)|ITK_InputFilterName"
)


def damaged(fault: str) -> ResampleError:
    return ResampleError(f"its header is damaged: {fault}.")


def quoted(text: str) -> str:
    """A piece of a header, fit for a message of one line."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def decoded(text: bytes) -> str:
    """These formats name no encoding, and older programs write the µ of a unit in Latin-1."""
    try:
        return text.decode("utf-8-sig")
    except UnicodeDecodeError:
        return text.decode("latin-1")


def read_header(path: Path, parse: Callable[[Iterator[str]], Parsed]) -> tuple[Parsed, int]:
    """What `parse` makes of the file's lines, and the bytes of those that it took."""
    with path.open("rb") as file:
        return parse(_lines_of(file)), file.tell()


def _lines_of(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(_MOST_BYTES + 1 - file.tell()):
        if file.tell() > _MOST_BYTES:
            raise damaged(f"it does not end within {_MOST_BYTES >> 20} MiB")
        yield decoded(line).rstrip("\r\n")


def spelled(numbers: Iterable[float], between: str = " ") -> str:
    """With all their digits, so that a reference's grid is repeated exactly."""
    return between.join(repr(float(number) + 0.0).removesuffix(".0") for number in numbers)


def marks_labels(keys: Mapping[str, str]) -> bool:
    return keys.get(_INTENT_KEY, "").strip() in _LABEL_INTENTS


def lasting_keys(keys: Mapping[str, str], is_labels: bool = False) -> dict[str, str]:
    """The free keys that an output can have, whatever its grid."""
    lasting = {key: value for key, value in keys.items() if not _REPEATS_HEADER.fullmatch(key)}
    if is_labels and not marks_labels(keys):
        lasting[_INTENT_KEY] = _LABEL_INTENTS[0]
    elif marks_labels(keys) and not is_labels:
        del lasting[_INTENT_KEY]
    return lasting


def has_own_keys(keys: Mapping[str, str]) -> bool:
    """Whether a conversion would lose any."""
    return bool(lasting_keys(keys).keys() - {_INTENT_KEY})
