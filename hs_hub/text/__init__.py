"""From a raw text to the windows of tokens that a member reads."""
