"""Files and folders as data sets. Someone who learns the method never needs this part.

Everything that is decided about a file is a field of its `Layout` (layout.py). A field that the
user has not given is guessed once, by the stage that needs it, and is then written down:

1. opening.py chooses a format. For text and workbooks, grid.py finds where the table lies.
2. turning.py and pivoting.py make each row a sample.
3. joining.py adds the columns of a sample sheet.
4. labels.py finds the classes, and the rows that have one.

reading.py runs those stages for a training file, judges the other columns, and makes a `Dataset`.
replay.py runs them for a fitted model's next file, whose columns get the roles that the model
stores.
"""
