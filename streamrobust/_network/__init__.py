"""One-hidden-layer networks: a start from streamed moments, then refinement and pruning."""
