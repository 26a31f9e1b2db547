"""Reading a file as samples: which way round it lies, its labels, and its sample sheet."""
