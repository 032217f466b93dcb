"""Trim nibabel's import, a quarter of a small job. Only the command's process does this."""

import sys
import urllib
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def trim_nibabel() -> None:
    # It loads these where they are installed, for DICOM and MATLAB files.
    for name in ("pydicom", "scipy"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # Its __init__ loads a dozen formats. The modules that we use do without it.
    if spec := find_spec("nibabel"):
        sys.modules.setdefault("nibabel", module_from_spec(spec))
    # This brings SSL and e-mail with it, for a from_url that we never call.
    vars(urllib).setdefault("request", _LateRequest())


class _LateRequest:
    def __getattr__(self, name: str) -> object:
        return getattr(import_module("urllib.request"), name)
