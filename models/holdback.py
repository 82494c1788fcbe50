"""Streamed text that must wait until what follows it is known. Any split of the text gives the same result."""


class Trimmer:
    """Holds trailing whitespace, which is only layout if a marker follows it."""

    def __init__(self, leading: str = "") -> None:
        self._leading = leading
        self.held = ""

    def feed(self, text: str) -> str:
        """The text that is safe to send, less any of the `leading` characters at its very start."""
        text = self.held + text.lstrip(self._leading)
        if text:
            self._leading = ""
        safe = text.rstrip()
        self.held = text[len(safe) :]
        return safe


class StopFinder:
    """Holds what may be the start of a stop string."""

    def __init__(self, stops: tuple[str, ...]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.found: str | None = None

    def feed(self, text: str, last: bool = False) -> str:
        """The text that is safe to send. The stop string that ends first wins, and of two such the longer."""
        text = self._held + text
        if matches := [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]:
            _, start, self.found = min(matches)
            return text[:start]
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        safe = len(text) if last else next(starts, len(text))
        self._held = text[safe:]
        return text[:safe]
