"""From what users bring to rows of numbers.

A file, a frame, an array, a sparse matrix and a Dask collection all become a `Dataset`
(dataset.py). Its `Schema` (schema.py) is stored with the model, and reads new rows the same way.
"""
