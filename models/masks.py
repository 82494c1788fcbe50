"""A matcher's mask, as both engines read and change it."""

from collections.abc import Iterable

import numpy as np


def allowed_tokens(mask: np.ndarray, width: int) -> np.ndarray:
    """A matcher's mask as one boolean for each logit. Logits beyond the mask are not allowed."""
    return np.unpackbits(mask.view(np.uint8), count=width, bitorder="little").view(bool)


def allows(mask: np.ndarray, token: int) -> bool:
    return bool(mask.view(np.uint8)[token >> 3] >> (token & 7) & 1)


def withhold(mask: np.ndarray, tokens: Iterable[int]) -> bool:
    """Takes tokens out of a mask, unless none would be left. Whether that changed it."""
    octets, present = mask.view(np.uint8), [token for token in tokens if allows(mask, token)]
    if not present or np.bitwise_count(octets).sum() == len(present):
        return False
    for token in present:
        octets[token >> 3] ^= 1 << (token & 7)
    return True
