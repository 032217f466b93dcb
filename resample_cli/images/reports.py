"""What a call tells its caller: reports, warnings and errors, which name arguments."""

import re
from typing import Any

from resample_cli.core.resize import METHODS

_SWITCHES = (
    *("force", "skip-existing", "stack", "recursive", "sidecars", "dry-run", "labels"),
    *("deoblique", "modulate", "antialias", "flip-filter"),
)
_OTHERS = (
    *("scale", "size", "spacing", "like", "orient", "crop-or-pad", "fill", "align", "method"),
    *("crop-to", "crop", "margin", "time", "channel", "input-level", "input-spacing", "series"),
    *("axes", "nan", "clip", "rescale", "dtype", "compress", "chunks", "ngff", "transform"),
    *("filter", "up", "down", "pad", "gain", "edge", "levels", "include", "preview", "output"),
    *("device", "threads", "memory", "cluster"),
)
_FLAG = re.compile(
    rf"(?<![\w/.-])(?:--({'|'.join((*_SWITCHES, *_OTHERS, 'no-antialias'))})|-(o|t))(?![\w/-]|\.\w)"
    rf"(?: ({'|'.join(METHODS)}|(?:u?int|float|complex)\d+|cpu|ignore|edge|X,Z,Y)\b)?"
)


class ResampleWarning(UserWarning):
    """Something that the caller should know of, though the result was made."""


class Report(dict[str, Any]):
    """The keys of a command's `--json`, which are its attributes too."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def in_python(message: str) -> str:
    """A sentence of the command line, with arguments where it has flags."""
    message = message.replace(" (-t)", "").replace("`resample convert`", "convert")
    return _FLAG.sub(_as_argument, message)


def _as_argument(match: re.Match[str]) -> str:
    flag, value = match[1] or {"o": "output", "t": "transform"}[match[2]], match[3]
    name = flag.replace("-", "_")
    if flag not in _OTHERS:
        switch = "antialias=False" if flag == "no-antialias" else f"{name}=True"
        return f"{switch} {value}" if value else switch
    return f'{name}="{value}"' if value else f"`{name}`"
