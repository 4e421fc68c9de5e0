"""P5: a T5 that reads a history as a prompt and writes the next item's ID."""
