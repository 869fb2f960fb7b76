"""Score a model on labelled texts, and show where it fails."""
