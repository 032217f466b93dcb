"""The kernels that serve the encoder. Each block takes one run of bytes."""

import numpy as np

from resample_cli.backends.cuda.program import Program

RUN_PROGRAMS = {
    name: Program.of(name, Source=np.dtype(np.uint8), THREADS=threads)
    for name, threads in {"copy_runs": 1024, "adler32": 1024, "xxh64": 32}.items()
}
