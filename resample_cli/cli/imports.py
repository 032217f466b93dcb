"""Trim imports, which are most of a small job. Only the command's process does this."""

import sys
import urllib
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType


def trim_imports() -> None:
    # CuPy loads these where they are installed, for parts that we do not use.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    sys.meta_path.insert(0, _WithoutMlDtypes())
    # These only attach docstrings.
    _stand_in("numpy._core._add_newdocs")
    _stand_in("numpy._core._add_newdocs_scalars")
    # Its __init__ loads a dozen formats. The modules that we use do without it.
    if spec := find_spec("nibabel"):
        sys.modules.setdefault("nibabel", module_from_spec(spec))
    # These load a parser of versions, for readers of DICOM and the like, and for deprecations.
    _stand_in("nibabel.optpkg", optional_package=lambda *_, **__: (None, False, None))
    _stand_in("nibabel.pkg_info", cmp_pkg_version=lambda version: 1)
    # This brings SSL and e-mail with it, for nibabel's from_url.
    vars(urllib).setdefault("request", _LateRequest())


def _stand_in(name: str, **contents: object) -> None:
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(contents)


class _WithoutMlDtypes:
    """Cython, which imports it, would take a None in sys.modules for the module.

    SciPy keeps the None, since this would raise in any library that probes for it by find_spec.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "ml_dtypes":
            raise ModuleNotFoundError(name=name)


class _LateRequest:
    def __getattr__(self, name: str) -> object:
        return getattr(import_module("urllib.request"), name)
