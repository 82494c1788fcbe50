"""Conversations in, events out: prompts, call formats, parsing and the engines. Start at `model.py`."""
