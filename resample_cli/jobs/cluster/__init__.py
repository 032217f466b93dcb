"""The same plans on Dask distributed: a task is one shard of a store, or one whole file."""

from importlib.util import find_spec

from resample_cli.core.errors import ResampleError

if find_spec("distributed") is None:
    raise ResampleError("--cluster needs an extra: pip install 'resample-cli[cluster]'.")
