"""The model file, and what lets older files and pickles open."""
