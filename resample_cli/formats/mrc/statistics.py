"""The least, greatest and mean value and the deviation, by which viewers scale a map."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.chunks import RunChunker

# This is how a header says that dmin, dmax, dmean and rms are not known.
UNKNOWN = (0.0, -1.0, -2.0, -1.0)

# A run stays in the CPU's cache for all its passes. Runs are the same whatever the slabs are, and
# so are the sums' last bits.
_RUN_SAMPLES = 1 << 16


class DensityStatistics:
    """Gathers them from the slabs of an output as those are written."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._runs = RunChunker([_RUN_SAMPLES * dtype.itemsize])
        self._wide = np.empty(_RUN_SAMPLES)
        self._least, self._most = math.inf, -math.inf
        self._count, self._sum, self._squares = 0, 0.0, 0.0

    def see(self, slab: NDArray[Any]) -> None:
        for run in self._runs.cut((), slab):
            self._add(run.voxels.view(self._dtype))
            if run.spare is not None:
                self._runs.spares.give_back(run.spare)

    def result(self) -> tuple[float, float, float, float]:
        for run in self._runs.rest():
            self._add(run.voxels.view(self._dtype))
        if not math.isfinite(self._squares):
            return UNKNOWN
        mean = self._sum / self._count
        deviation = math.sqrt(max(0.0, self._squares / self._count - mean**2))
        # A check that works in the samples' own type would find another deviation in these cases.
        is_lost = self._dtype == np.float16 or deviation < 1e-4 * abs(mean) or self._squares > 1e38
        return self._least, self._most, mean, UNKNOWN[-1] if is_lost else deviation

    def _add(self, samples: NDArray[Any]) -> None:
        wide = self._wide[: len(samples)]
        with np.errstate(invalid="ignore"):
            wide[:] = samples
            # NumPy finds the extremes of float16 one sample at a time.
            compared = wide if self._dtype == np.float16 else samples
            self._least = min(self._least, float(compared.min()))
            self._most = max(self._most, float(compared.max()))
            self._sum += float(np.einsum("i->", wide))
            self._squares += float(np.einsum("i,i->", wide, wide))
        self._count += len(samples)
