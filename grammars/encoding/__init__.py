"""Spells a schema's normal form: as JSON, as tagged pairs or as literals."""
