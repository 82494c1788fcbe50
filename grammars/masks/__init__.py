"""Positions in a grammar, and how they meet the vocabulary. Nothing here knows of schemas."""
