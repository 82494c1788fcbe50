"""Spells a schema's normal form as JSON."""
