from types import SimpleNamespace

import pytest
from support import to_device, to_host

import resample_cli


@pytest.fixture(scope="session")
def lib(device):
    """The six functions, run on `device`, from and to NumPy arrays."""

    def on_device(function):
        def call(x, *arguments, **options):
            source = to_device(x, device)
            result = function(source, *arguments, **options)
            assert type(result) is type(source)
            assert result.dtype == x.dtype
            return to_host(result)

        return call

    names = resample_cli.__all__
    return SimpleNamespace(**{name: on_device(getattr(resample_cli, name)) for name in names})
