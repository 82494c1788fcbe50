"""What a pass costs on this device, and so how likely a guess must be to be worth its place in one."""

from dataclasses import dataclass
from timeit import repeat

from strictcall.models.embedded.network import Feed, Network

LONG_PASS = 33
WASTED_TOKENS = 3  # A guessed token that fails takes about this many with it, counting those that it forces.


@dataclass(frozen=True)
class PassCost:
    fixed: float
    per_token: float

    @classmethod
    def measure(cls, network: Network) -> "PassCost":
        def seconds(length: int) -> float:
            return min(repeat(lambda: network.forward([Feed(range(length))])[0].cpu(), number=1, repeat=3))

        short, long = seconds(1), seconds(LONG_PASS)
        return cls(short, max(long - short, short / 10) / (LONG_PASS - 1))

    def least_chance(self, requests: int) -> float:
        """A guess that holds saves a request's share of a pass, so it is worth less under load."""
        saved, wasted = self.fixed / max(requests, 1), WASTED_TOKENS * self.per_token
        return wasted / (saved + wasted)
