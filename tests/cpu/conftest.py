import pytest

from resample_cli.backends.cpu import CpuBackend
from resample_cli.native import instruction_sets


@pytest.fixture(scope="session", params=["baseline", "avx2", "avx512"])
def instruction_set(request):
    if request.param not in instruction_sets():
        pytest.skip(f"this CPU has no {request.param}")
    return request.param


@pytest.fixture(scope="session")
def backend(instruction_set):
    backend = CpuBackend(2, instruction_set)
    assert backend.build.__name__.endswith(f"._cpu_{instruction_set}")
    return backend
