"""Rows from memory, disk or Dask; samples of them; and the folds that hold them out."""
