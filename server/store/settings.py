"""Where responses are stored, and for how long."""

from pydantic import Field, SecretStr, field_validator

from strictcall.server.section import Section


class Storage(Section):
    store: SecretStr | None = None
    """Where responses are kept: a SQLite file, a postgresql:// URL, or off. By default a file in your data folder."""

    store_retention_days: float | None = Field(None, gt=0, le=36_500)
    """Delete a stored response after this many days. By default nothing expires."""

    @field_validator("store")
    @classmethod
    def _names_a_place(cls, store: SecretStr | None) -> SecretStr | None:
        # An empty one is most often a script's failed look-up. Each replica would then keep a file of its own.
        if store is not None and not store.get_secret_value().strip():
            raise ValueError("must be a file, a postgresql:// URL or off, and not empty")
        return store
