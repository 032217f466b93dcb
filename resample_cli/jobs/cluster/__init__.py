"""The same plans on Dask distributed: a task is one shard of a store, or one whole file."""
