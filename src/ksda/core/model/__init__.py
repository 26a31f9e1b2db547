"""One fit from start to end, and the fitted model."""
