"""Values, and plain functions on arrays: whiteners, moments, the rule, and what scores rows by it."""
