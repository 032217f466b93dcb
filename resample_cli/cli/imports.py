"""Keep libraries from loading optional packages that we have no use for, to start sooner.

Only the command does this. A package is hidden from one thread for the length of one import, so
it can still be imported by anything that needs it.
"""

import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Each library tries these when it is imported, and does without those that are missing.
_UNWANTED = {
    "nibabel": ("scipy", "pydicom", "h5py"),
    "pydicom": ("PIL", "requests", "tqdm", "gdcm", "pylibjpeg", "libjpeg", "openjpeg", "jpeg_ls"),
    "zarr": ("cupy",),
    "cupy": ("scipy", "ml_dtypes"),
}


def hide_unwanted_packages() -> None:
    sys.meta_path.insert(0, _Hider())


class _Hider:
    """Answers Python's search for the libraries above and, while one loads, for what it tries."""

    def __init__(self) -> None:
        self._thread = threading.local()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in getattr(self._thread, "hidden", ()):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        spec = PathFinder.find_spec(name, path) if name in _UNWANTED else None
        if spec is not None and spec.loader is not None:
            spec.loader = _HidingLoader(spec.loader, self._thread)  # type: ignore[assignment]
        return spec


class _HidingLoader:
    """Runs a library's own loader with the unwanted packages hidden."""

    def __init__(self, loader: Any, thread: threading.local) -> None:
        self._loader, self._thread = loader, thread

    def create_module(self, spec: ModuleSpec) -> None:
        """Python then makes an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        before = getattr(self._thread, "hidden", ())
        self._thread.hidden = (*before, *_UNWANTED[module.__name__])
        try:
            self._loader.exec_module(module)
        finally:
            self._thread.hidden = before
