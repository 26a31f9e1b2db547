"""Reading the files that users bring, and the model file."""
