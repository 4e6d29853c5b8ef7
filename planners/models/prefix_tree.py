"""Token sequences merged into a tree, so that a prefix which they share is computed only once."""

from array import array
from collections.abc import Iterable, Sequence

ROOT = -1
"""What comes before every first token."""


class PrefixTree:
    """Each node is a token after a certain prefix. Nodes are numbered as they are added."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.parents = array("q")
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, node: int, tokens: Iterable[int]) -> list[int]:
        """The nodes of these tokens after this node. Those that are missing are added."""
        path = []
        for token in tokens:
            parent, node = node, self._children.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.positions.append(0 if parent == ROOT else self.positions[parent] + 1)
                self.parents.append(parent)
            path.append(node)
        return path

    def add(self, rows: Sequence[Sequence[int]]) -> tuple[list[list[int]], list[int]]:
        """Return each row's path of nodes, and how many of them it has added."""
        paths, added = [], []
        for row in rows:
            known = len(self)
            paths.append(self.extend(ROOT, row))
            added.append(len(self) - known)
        return paths, added

    def pruned(self, ends: Iterable[int]) -> tuple["PrefixTree", dict[int, int]]:
        """The tree of these nodes and their prefixes, and the number that each has in it."""
        kept = {ROOT}
        for node in ends:
            while node not in kept:
                kept.add(node)
                node = self.parents[node]
        tree, numbers = PrefixTree(), {ROOT: ROOT}
        for node in sorted(kept)[1:]:
            [numbers[node]] = tree.extend(numbers[self.parents[node]], [self.tokens[node]])
        return tree, numbers
