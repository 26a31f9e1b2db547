"""Measuring how well models do. The results are numbers, which report/ puts into words.

A study of classes goes through these in order:

1. preparing.py makes a data set of a caller's arguments, as `io` does of a file.
2. designing.py settles what can be tested fairly, with totals.py for the rows' totals.
3. analysis.py fits the model on all rows, and again in each of the folds of folds.py.
4. metrics.py, screening.py, verdict.py, checks.py and markers.py judge the held-out answers.
5. results.py holds what they found. columns.py leads back from features to the user's columns.

genuine.py is the study of one class. A saved model is tested in new_batch.py, and answers samples
without labels in sheet.py. comparison.py, ranking.py, baselines.py and paper.py set several methods
side by side.
"""
