"""From features that may have gaps, or be sparse, to the dense rows that the method takes."""
