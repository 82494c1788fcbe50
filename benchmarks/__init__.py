"""Measurements of the grammar engine and of servers."""
