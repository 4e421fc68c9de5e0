"""Reading, filtering and splitting logs."""
