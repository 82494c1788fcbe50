"""Regular languages over code points: patterns, formats and numbers."""
