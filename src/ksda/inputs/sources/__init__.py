"""The training rows as a `Source`: in memory, mapped from disk, or held by Dask."""
