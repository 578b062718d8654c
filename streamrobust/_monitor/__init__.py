"""Compare whole batches of rows with usual ones."""
