"""Tables, plots and the published numbers."""
