"""Item texts, their vectors, and the word graph."""
