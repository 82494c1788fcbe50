"""Keeps Numba's machine code on disk, and compiles it again if that is damaged, stale or cannot be written.

Numba's own `cache=True` raises on a cut file or a full disk, runs code with a flipped bit, and does not notice a change
to a helper in another file. Its choice of folder and its serialisation are used as they are.
"""

import hashlib
import inspect
import logging
import pickle
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

logger = logging.getLogger(__name__)


def cached_njit(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """In place of `njit(signature, cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        try:
            dispatcher._cache = _Cache(function)
        except RuntimeError:
            _warn("no folder for them can be written. Set NUMBA_CACHE_DIR")
        if signature:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), _version_of(function))

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _warn(f"{error.strerror} in {self.cache_path}")


class _Files:
    """One for each signature and processor. It begins with a digest of the code's version and of all that follows."""

    def __init__(self, stem: Path, version: bytes) -> None:
        self._stem, self._version = stem, version

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        body = content[hashlib.sha256().digest_size :]
        return pickle.loads(body) if content == self._sealed(body) else None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        with tempfile.TemporaryDirectory(dir=self._stem.parent) as scratch:
            whole = Path(scratch, "kernel")
            whole.write_bytes(self._sealed(dumps(data)))
            whole.replace(self._path(key))

    def _sealed(self, body: bytes) -> bytes:
        return hashlib.sha256(self._version + body).digest() + body

    def _path(self, key: tuple[Any, ...]) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key[:2]).encode()).hexdigest()[:16]}.kernel")


def _version_of(function: Callable[..., Any]) -> bytes:
    """A kernel holds the code of the helpers that it calls, so their files count too."""
    jitted = [each for each in function.__globals__.values() if type(each).__module__.startswith("numba.")]
    files = {inspect.getfile(each.__wrapped__) for each in jitted if hasattr(each, "__wrapped__")}
    sources = (Path(file).read_bytes() for file in sorted({inspect.getfile(function), *files}))
    return hashlib.sha256(b"".join((numba.__version__.encode(), *sources))).digest()


@cache
def _warn(cause: str) -> None:
    """Once for each cause."""
    logger.warning("Kernels were not cached, so the next start compiles them again: %s", cause)
