"""The comparison in the paper's supplement: its data, methods, protocols and tables."""
