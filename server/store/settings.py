"""Where responses are stored, and for how long."""

import re

from pydantic import Field, PositiveInt, SecretStr, field_validator

from strictcall.server.section import Section

# Each would else be taken as the name of a file, which would then hold prompts meant for nowhere or elsewhere.
NOT_A_FILE = re.compile(r"(?i)none|null|false|no|0|disabled?|true|yes|on|1|:memory:|postgres(ql)?:(?!//).*|[a-z]+=.*")


class Storage(Section):
    store: SecretStr | None = None
    """Where responses are kept: a SQLite file, a postgresql:// URL, or off. By default a file in your data folder."""

    store_retention_days: float | None = Field(None, gt=0, le=36_500)
    """Delete a stored response after this many days. By default nothing expires."""

    store_max_read_bytes: PositiveInt = 128 << 20
    """Size of the stored responses that one request may continue or refer to."""

    @field_validator("store")
    @classmethod
    def _names_a_place(cls, store: SecretStr | None) -> SecretStr | None:
        # An empty one is most often a script's failed look-up. Each replica would then keep a file of its own.
        if store is not None and not (place := store.get_secret_value().strip()):
            raise ValueError("must be a file, a postgresql:// URL or off, and not empty")
        if store is not None and NOT_A_FILE.fullmatch(place):
            raise ValueError("must be a file, a postgresql:// URL or off. For a file of this name, begin with ./")
        return store
