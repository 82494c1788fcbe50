"""Reads bytes in every way that the positions allow, and keeps for each way the marks that it passed."""

from __future__ import annotations

from collections.abc import Iterable

from strictcall.grammars.masks.positions import Mark, Position, Special, Step, merged

Trail = tuple[object, ...]  # the bytes and meanings that one reading has passed and not yet reported

# A long trail begins with packs of this many items. Each is alone in a frozenset, since that keeps its hash.
_PACK = 256


class Readings:
    def __init__(self, positions: Iterable[Position]) -> None:
        self._readings: dict[Trail, list[Position]] = {}
        self._keep((), positions)

    @property
    def settled(self) -> list[Position]:
        """The positions, if there is one reading and it holds nothing back. Otherwise none."""
        return self._readings.get((), []) if len(self._readings) == 1 else []

    @settled.setter
    def settled(self, positions: list[Position]) -> None:
        self._readings = {(): positions}

    def feed(self, data: bytes, token: int | None = None) -> bool:
        """Read `data` or else take `token` by its id. False, and no change, if neither is allowed."""
        before, self._readings = self._readings, {}
        for trail, listed in before.items():
            positions = merged(listed)
            if token is not None:
                self._read(trail, positions, b"", 0, token)
            if data:
                self._read(trail, positions, data, 0, None)
        is_allowed = bool(self._readings)
        self._readings = self._readings or before
        return is_allowed

    def take_first(self) -> Trail:
        return self._take(next(iter(self._readings)))

    def take_agreed(self) -> Trail:
        first, *others = self._readings
        if not others:
            self._readings = {(): self._readings[first]}
            return _unpacked(first)
        differences = (at for at, item in enumerate(first) if any(each[at : at + 1] != (item,) for each in others))
        return self._take(first[: next(differences, None)])

    def _take(self, agreed: Trail) -> Trail:
        size, known = len(agreed), set[Position]()
        readings, self._readings = self._readings, {}
        for trail, positions in readings.items():  # of readings that have met again, the first stands
            if trail[:size] == agreed and (own := [position for position in positions if position not in known]):
                self._readings.setdefault(_packed(trail[size:]), []).extend(own)
                known.update(own)
        return _unpacked(agreed)

    def _read(self, trail: Trail, positions: Iterable[Position], data: bytes, at: int, token: int | None) -> None:
        """Read `data` from `at` or, with no data, the whole token."""
        step = Step(positions, data, at)
        if data:
            self._keep(trail + tuple(data[at:]), step.positions)
        for node, then in step.positions if not data else ():
            if isinstance(node, Special) and token in node.tokens:
                self._keep(trail, then.ahead())
        for mark, then, end in step.marks:
            self._read((*trail, *data[at:end], mark.meaning), then.ahead(), data, end, token)

    def _keep(self, trail: Trail, positions: Iterable[Position]) -> None:
        for node, then in positions:
            if isinstance(node, Mark):
                self._keep((*trail, node.meaning), then.ahead())
            else:
                self._readings.setdefault(trail, []).append((node, then))


def _packed(trail: Trail) -> Trail:
    """Readings may differ for the whole of a long value, and each token copies and hashes their trails."""
    if len(trail) < _PACK or type(trail[-_PACK]) is frozenset:
        return trail
    start = sum(type(item) is frozenset for item in trail)
    return (*trail[:start], frozenset([trail[start : start + _PACK]]), *trail[start + _PACK :])


def _unpacked(trail: Trail) -> Trail:
    if not trail or type(trail[0]) is not frozenset:
        return trail
    return tuple(item for each in trail for item in (next(iter(each)) if type(each) is frozenset else (each,)))
