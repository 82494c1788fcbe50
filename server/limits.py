"""Every limit on a request, in one place."""

from pydantic import Field, PositiveFloat, PositiveInt

from strictcall.models.settings import ModelSettings
from strictcall.server.jsontext import MAX_NESTING, MAX_VALUES
from strictcall.server.section import Section


class Limits(Section):
    """What one request may ask for. Each is far above real use, and is checked before any costly work."""

    max_body_bytes: PositiveInt = 16 << 20
    """Size of a request's body."""

    max_nesting: int = Field(MAX_NESTING, ge=8, le=250)
    """Depth of arrays and objects in a request."""

    max_json_values: PositiveInt = MAX_VALUES
    """Values in a request, at any depth."""

    max_messages: PositiveInt = ModelSettings.max_messages
    """Messages in a request, and likewise its past calls and their results."""

    max_tools: PositiveInt = 4096
    """Tools in a request."""

    max_prompt_bytes: PositiveInt = ModelSettings.max_prompt_bytes
    """Text of a request's messages, tools and response format together, also when its tokens are only counted."""

    max_schema_bytes: int = Field(ModelSettings.max_schema_bytes, ge=1, le=ModelSettings.max_schema_bytes)
    """One schema, as compact JSON."""

    max_compile_work: int = Field(ModelSettings.max_compile_work, ge=1000)
    """Work to compile a request's schemas, in counted units of a few microseconds. One schema may take three fifths."""

    max_choices: PositiveInt = 128
    """Largest `n`."""

    max_stops: PositiveInt = 64
    """Stop strings in a request."""

    max_stop_length: PositiveInt = 1024
    """Characters in a stop string."""

    max_queue: PositiveInt = 1024
    """Replies that are waiting or being written, of all keys together. Each of a request's `n` choices counts."""

    max_request_seconds: PositiveFloat = 3600
    """Time from a request's arrival to the end of its reply."""

    max_stall_seconds: PositiveFloat = 60
    """Time that a client may send nothing of an unfinished request, or read nothing of a reply that waits for it."""

    max_calls: PositiveInt = ModelSettings.max_calls
    """Tool calls in one reply."""

    max_same_calls: PositiveInt = ModelSettings.max_same_calls
    """Identical tool calls in one reply."""
