"""One file for each kind of input. Each opens as a `Sheet`."""
