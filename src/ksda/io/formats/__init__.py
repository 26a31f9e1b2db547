"""The file formats. Each opens a path as a `FileTable`, and has a line in opening.py."""
