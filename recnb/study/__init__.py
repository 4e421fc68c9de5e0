"""Running the notebooks: their params, their execution, and what they call."""
