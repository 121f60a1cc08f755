"""A Merkle tree with an in-memory node store."""

from registry.core.ledger.merkle import Tree


class MemoryLedger:
    def __init__(self, leaves=()):
        self.nodes = {}
        self.roots = []
        for leaf in leaves:
            self.append(leaf)

    def get_tree(self, size=None):
        size = len(self.roots) if size is None else size
        return Tree(size, lambda positions: {position: self.nodes[position] for position in positions})

    def append(self, leaf):
        new_nodes, root = self.get_tree().compute_append(leaf)
        assert not new_nodes.keys() & self.nodes.keys()
        self.nodes |= new_nodes
        self.roots.append(root)
