"""Gemini's generateContent API, translated to and from the types of `strictcall.models`."""
