"""The Responses API. Its history is a list of items, and so is its reply."""
