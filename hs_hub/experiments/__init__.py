"""Both papers' experiments, each ending in a table."""
