"""The CUDA back end.

A module for each operation plans its stages with NumPy alone, so kernels can be generated and
compiled without a GPU. Only `backend` and `kernel` import CuPy.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from resample_cli.backends.cuda.backend import CudaBackend
else:

    def __getattr__(name: str) -> object:
        if name != "CudaBackend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from resample_cli.backends.cuda.backend import CudaBackend

        return CudaBackend


__all__ = ["CudaBackend"]
