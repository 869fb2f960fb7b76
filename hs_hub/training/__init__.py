"""From a recipe and labelled texts to an ensemble folder."""
