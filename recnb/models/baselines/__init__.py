"""The seven baselines of the indexing paper."""
