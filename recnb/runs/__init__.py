"""Runs: what defines one, where it is cached, and how it is computed."""
