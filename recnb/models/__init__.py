"""Recommenders, one to a file, on shared layers."""
