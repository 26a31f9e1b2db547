"""Row blocks from memory, disk or Dask, and what one pass over them can learn."""
