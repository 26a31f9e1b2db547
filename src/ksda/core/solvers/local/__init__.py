"""The solver for thousands to a million rows: exact fits in small cells, averaged over trees."""
