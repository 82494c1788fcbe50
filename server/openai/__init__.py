"""OpenAI's API, translated to and from the types of `strictcall.models`. It knows nothing of tokens."""
