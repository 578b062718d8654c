"""Any input becomes a source of row blocks; models and results go to disk."""
