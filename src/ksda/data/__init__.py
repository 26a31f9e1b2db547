"""From what users bring to the rows of numbers that the method takes.

Read these in order:

1. table.py: a frame, and the role of each of its columns.
2. dataset.py: named blocks of measurements, with their labels and their origin.
3. design.py: which rows belong together, and so are held out together.
4. steps/: one change to a block, learned from the training rows.
5. schema.py: the steps that a model stores, and takes again for new rows.
6. prepared.py: a data set after those steps, and its rows as the method takes them.

The rest serve those. cells.py, names.py and axes.py say what a cell, a name and a run of readings
mean, and samples.py holds what is no row yet. traits.py proposes ways to divide the rows, sets.py
tests them, and subjects.py and batches.py take those that belong to the design. absence.py keeps a
fit from learning which blocks a sample has, faults.py finds the new samples that must not be
answered, and on_dask.py takes rows that Dask holds.

Whatever is decided on the way is recorded as a `Note` (notes.py). Files are the business of `io`.
"""
