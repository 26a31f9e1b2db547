"""The steps from a block of measurements to complete rows of numbers. base.py says what one is."""
