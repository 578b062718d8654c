"""Open data as sources of rows, and store models and results."""
