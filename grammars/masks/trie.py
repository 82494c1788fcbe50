"""A vocabulary's byte trie as flat arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from strictcall.grammars.masks.slices import sliced

ROOT = 0
_NONE, _SEVERAL = -1, -2  # for a node that has not exactly one token


class TrieArrays(NamedTuple):
    """Nodes are numbered depth first, so a walk reads memory in order and skips a subtree in one jump."""

    labels: np.ndarray  # the byte that leads to each node
    depths: np.ndarray
    ends: np.ndarray  # the first node past each node's subtree
    token_starts: np.ndarray  # a node's tokens are tokens[token_starts[node] : token_starts[node + 1]]
    tokens: np.ndarray
    child_starts: np.ndarray  # likewise for its children
    children: np.ndarray
    slices_below: np.ndarray  # a bit for each slice that has a token in the node's subtree
    sliced: np.ndarray


class Trie:
    """The arrays, and views of them that are quick to index from Python."""

    def __init__(self, arrays: TrieArrays) -> None:
        self.arrays = arrays
        self.longest, self.row_bytes = int(arrays.depths.max()), arrays.sliced.shape[2]
        self.ends = arrays.ends.data
        self._child_labels = arrays.labels[arrays.children].tobytes()
        self._find_edge = self._child_labels.find
        counts, firsts = np.diff(arrays.token_starts), np.append(arrays.tokens, _NONE)[arrays.token_starts[:-1]]
        self._only_tokens = np.select([counts == 1, counts == 0], [firsts, _NONE], _SEVERAL).astype(np.int32).data
        self._child_starts, self._children = arrays.child_starts.data, arrays.children.data
        self._token_starts, self._tokens = arrays.token_starts.data, arrays.tokens.data

    @classmethod
    def of(cls, spellings: list[bytes]) -> Trie:
        """Tokens that spell nothing are left out."""
        order = sorted((token for token, text in enumerate(spellings) if text), key=spellings.__getitem__)
        labels, depths, parents, ends, token_starts = bytearray(1), [0], [-1], [0], [0]
        path, previous = [ROOT], b""
        for rank, token in enumerate(order):
            text = spellings[token]
            while not text.startswith(previous):
                previous = previous[:-1]
                ends[path.pop()] = len(labels)
            for byte in text[len(previous) :]:
                parents.append(path[-1])
                depths.append(len(path))
                path.append(len(labels))
                labels.append(byte)
                ends.append(0)
                token_starts.append(rank)
            previous = text
        for node in path:
            ends[node] = len(labels)
        children = np.argsort(parents, kind="stable")[1:]
        child_starts = np.searchsorted(np.array(parents)[children], np.arange(len(labels) + 1))
        columns = (depths, ends, [*token_starts, len(order)], order, child_starts, children)
        arrays = [np.array(column, np.int32) for column in columns]

        slices, members = sliced(spellings, (len(spellings) + 31) // 32 * 4)
        spans = np.stack([arrays[2][:-1], arrays[2][ends]], axis=1).ravel()  # the tokens of each subtree are a run
        slices_below = np.bitwise_or.reduceat(np.append(slices[order], np.uint8(0)), spans)[::2].copy()
        return cls(TrieArrays(np.array(labels, np.uint8), *arrays, slices_below, members))  # type: ignore[call-arg]

    def edges(self, node: int) -> zip:
        """(byte, child) pairs."""
        first, last = self._child_starts[node], self._child_starts[node + 1]
        return zip(self._child_labels[first:last], self._children[first:last], strict=True)

    def tokens_at(self, nodes: tuple[int, ...]) -> list[int]:
        starts, tokens = self._token_starts, self._tokens
        return [token for node in nodes for token in tokens[starts[node] : starts[node + 1]]]

    def descend(self, node: int, text: bytes, passed: list[int]) -> tuple[int, int]:
        """Follow `text` as far as it goes: the last node, and the steps taken. Tokens within `text` join `passed`."""
        find, starts, children, only_tokens = self._find_edge, self._child_starts, self._children, self._only_tokens
        steps = 0
        for byte in text:
            token = only_tokens[node]
            if token >= 0:
                passed.append(token)
            elif token == _SEVERAL:
                passed += self.tokens_at((node,))
            edge = find(byte, starts[node], starts[node + 1])
            if edge < 0:
                break
            node = children[edge]
            steps += 1
        return node, steps
