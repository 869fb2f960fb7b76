"""Score whole files: in blocks, resumably, on one machine or on Ray."""
