"""How much may be asked for: so much a minute, and so much at once. Only the event loop touches these."""

import math
import time

from strictcall.server.errors import ApiError


def too_many(message: str, code: str, wait_seconds: float = 1) -> ApiError:
    seconds = max(math.ceil(wait_seconds), 1)
    return ApiError(
        f"{message} Try again in {seconds} s.", status=429, code=code, headers={"retry-after": str(seconds)}
    )


class Rate:
    """A bucket that holds a minute's worth and refills evenly. What a reply will cost is not known, so it can owe."""

    def __init__(self, per_minute: int | None, setting: str) -> None:
        self._per_minute, self._setting = per_minute, setting
        self._left, self._filled_at = float(per_minute or 0), time.monotonic()

    def check(self) -> None:
        self.spend(0)
        if self._per_minute and self._left < 1:
            message = f"This key is past its limit of {self._per_minute} ({self._setting})."
            raise too_many(message, "rate_limit_exceeded", (1 - self._left) * 60 / self._per_minute)

    def spend(self, amount: int) -> None:
        if self._per_minute:
            now = time.monotonic()
            refill = (now - self._filled_at) * self._per_minute / 60
            self._left, self._filled_at = min(self._left + refill, self._per_minute) - amount, now


class Places:
    """A request takes one on arrival, and one more for each further choice."""

    def __init__(self, limit: int | None, setting: str, code: str) -> None:
        self.limit, self._setting, self._code = limit or math.inf, setting, code
        self.taken = 0

    def check(self, wanted: int, held: int) -> None:
        if wanted > self.limit:
            message = f"The request asks for {wanted} choices, past the limit of {self.limit} ({self._setting})."
            raise ApiError(message, code="limit_exceeded")
        if self.taken - held + wanted > self.limit:
            raise too_many(f"Too many replies are under way: the limit is {self.limit} ({self._setting}).", self._code)
