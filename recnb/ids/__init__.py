"""ID schemes: each gives every item a sequence of tokens."""
