"""Anthropic's Messages API, translated to and from the types of `strictcall.models`."""
