from types import SimpleNamespace

import pytest
from support import random_array, to_device, to_host

import resample_cli


@pytest.fixture(scope="session")
def lib(device):
    """The functions on arrays, run on `device`, from and to NumPy arrays."""

    def on_device(function):
        def call(x, *arguments, **options):
            source = to_device(x, device)
            result = function(source, *arguments, **options)
            assert type(result) is type(source)
            assert result.dtype == x.dtype
            return to_host(result)

        return call

    names = set(resample_cli.__all__) - {"set_threads"}
    return SimpleNamespace(**{name: on_device(getattr(resample_cli, name)) for name in names})


@pytest.fixture(scope="session")
def random(device):
    """Makes tensors of standard normal values on `device`."""
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def random(shape, dtype=torch.float32, seed=0):
        return torch.from_numpy(random_array(shape, float, seed)).to(device, dtype)

    return random
