"""The mathematics, on arrays in memory."""
