"""One file for each version of the format."""
