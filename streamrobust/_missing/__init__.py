"""Learn what to put in gaps, and which cells are bad."""
