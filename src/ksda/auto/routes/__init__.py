"""Routes: the ways to read the rows and solve the members, within a memory budget."""
