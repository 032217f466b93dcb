"""Trim nibabel's import, a quarter of a small job. Only the command's process does this."""

import sys
import urllib
from importlib.util import LazyLoader, find_spec, module_from_spec


def trim_nibabel() -> None:
    # It loads these where they are installed, for DICOM and MATLAB files.
    for name in ("pydicom", "scipy"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # Its __init__ loads a dozen formats. The modules that we use do without it.
    if spec := find_spec("nibabel"):
        sys.modules.setdefault("nibabel", module_from_spec(spec))
    # This brings SSL and e-mail with it, for a from_url that we never call.
    if "urllib.request" not in sys.modules and (spec := find_spec("urllib.request")):
        assert spec.loader
        spec.loader = LazyLoader(spec.loader)
        sys.modules[spec.name] = vars(urllib)["request"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
