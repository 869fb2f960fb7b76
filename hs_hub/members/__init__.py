"""Single models: what they are, how they are stored, and how they run."""
