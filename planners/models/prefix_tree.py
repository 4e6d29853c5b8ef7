"""Token sequences merged into a tree, so that a prefix which they share is computed only once."""

from collections.abc import Sequence


class PrefixTree:
    """Each node is a token after a certain prefix. Nodes are numbered as they are added."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, rows: Sequence[Sequence[int]]) -> tuple[list[list[int]], list[int]]:
        """Return each row's path of nodes, and for each new node the first row that has it."""
        paths: list[list[int]] = []
        owners = []
        for number, row in enumerate(rows):
            path, node = [], -1
            for position, token in enumerate(row):
                node = self._children.setdefault((node, token), len(self.tokens))
                if node == len(self.tokens):
                    self.tokens.append(token)
                    self.positions.append(position)
                    owners.append(number)
                path.append(node)
            paths.append(path)
        return paths, owners

    def known_path(self, row: Sequence[int]) -> list[int]:
        """The nodes of as much of the row as the tree has."""
        path = [-1]
        for token in row:
            if (node := self._children.get((path[-1], token))) is None:
                break
            path.append(node)
        return path[1:]
