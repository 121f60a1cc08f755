import json
from base64 import b64decode
from itertools import combinations_with_replacement

import pytest

from registry.core.ledger import merkle
from tests.support.in_memory_ledger import MemoryLedger
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

VECTOR_DIRECTORY = REFERENCE_DIRECTORY / "ledger" / "rfc6962"


def load_vectors(name):
    return json.loads((VECTOR_DIRECTORY / f"{name}.json").read_text())


def decode_proof(case):
    return [b64decode(step) for step in case["proof"] or []]


def compute_reference_root(leaves):
    if len(leaves) == 1:
        return merkle.hash_leaf(leaves[0])
    split = max(2**power for power in range(20) if 2**power < len(leaves))
    return merkle.hash_node(compute_reference_root(leaves[:split]), compute_reference_root(leaves[split:]))


@pytest.fixture
def reference_ledger():
    return MemoryLedger(bytes.fromhex(leaf) for leaf in load_vectors("roots")["leaf_inputs_hex"])


@needs_reference
def test_roots_match_reference_vectors(reference_ledger):
    assert [reference_ledger.get_tree(size).compute_root().hex() for size in range(9)] == load_vectors("roots")[
        "root_hex_by_tree_size"
    ]


@needs_reference
def test_inclusion_proofs_match_reference_vectors(reference_ledger):
    cases = load_vectors("inclusion")
    assert len(cases) == 98
    for name, case in cases.items():
        index, size, proof = case["leafIdx"], case["treeSize"], decode_proof(case)
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        assert merkle.is_included(leaf=leaf, index=index, proof=proof, size=size, root=root) != case["wantErr"], name
        if name.endswith("happy-path.json"):
            assert reference_ledger.get_tree(size).build_inclusion_proofs([index]) == {index: proof}


@needs_reference
def test_consistency_proofs_match_reference_vectors(reference_ledger):
    cases = load_vectors("consistency")
    assert len(cases) == 98
    for name, case in cases.items():
        earlier_size, size, proof = case["size1"], case["size2"], decode_proof(case)
        is_valid = merkle.is_consistent(
            earlier_size=earlier_size,
            earlier_root=b64decode(case["root1"]),
            proof=proof,
            size=size,
            root=b64decode(case["root2"]),
        )
        assert is_valid != case["wantErr"], name
        if name.endswith("happy-path.json"):
            assert reference_ledger.get_tree(size).build_consistency_proofs([earlier_size]) == {earlier_size: proof}


def test_all_proofs_verify_in_small_trees():
    leaves = [bytes([number]) for number in range(40)]
    ledger = MemoryLedger(leaves)
    roots = {size: compute_reference_root(leaves[:size]) for size in range(1, 41)}
    assert ledger.roots == list(roots.values())
    for size, root in roots.items():
        tree = ledger.get_tree(size)
        inclusion_proofs = tree.build_inclusion_proofs(range(size))
        consistency_proofs = tree.build_consistency_proofs(range(1, size + 1))
        assert len(inclusion_proofs) == len(consistency_proofs) == size
        for index, proof in inclusion_proofs.items():
            inclusion_arguments = {"index": index, "proof": proof, "size": size, "root": root}
            assert merkle.is_included(leaf=merkle.hash_leaf(leaves[index]), **inclusion_arguments)
            assert not merkle.is_included(leaf=merkle.hash_leaf(b"forged"), **inclusion_arguments)
        for earlier_size, proof in consistency_proofs.items():
            consistency_arguments = {"earlier_size": earlier_size, "proof": proof, "size": size, "root": root}
            assert merkle.is_consistent(earlier_root=roots[earlier_size], **consistency_arguments)
            assert not merkle.is_consistent(earlier_root=merkle.hash_leaf(b"forged"), **consistency_arguments)


def test_root_matches_only_if_leaves_are_at_their_indices():
    leaves = [b"%d" % index for index in range(21)]
    ledger = MemoryLedger(leaves)
    for size in range(1, len(leaves) + 1):
        tree, root = ledger.get_tree(size), compute_reference_root(leaves[:size])
        for first_index, second_index in combinations_with_replacement(range(size), 2):
            assert tree.compute_root({first_index: leaves[first_index], second_index: leaves[second_index]}) == root
            assert tree.compute_root({second_index: leaves[second_index], first_index: b"forged"}) != root
            assert tree.compute_root({first_index: leaves[first_index], second_index: b"forged"}) != root
        with pytest.raises(ValueError, match="out of range"):
            tree.compute_root({size: b"later"})


def test_proof_in_million_leaf_tree_needs_one_small_fetch():
    fetch_sizes = []

    def fetch(positions):
        fetch_sizes.append(len(positions))
        return dict.fromkeys(positions, bytes(32))

    merkle.Tree(1_000_000, fetch).build_inclusion_proofs([123_456])
    assert len(fetch_sizes) == 1
    assert fetch_sizes[0] <= 40


def test_inclusion_proof_rejects_out_of_range_index():
    with pytest.raises(ValueError, match="no leaf 1"):
        MemoryLedger([b"only"]).get_tree(1).build_inclusion_proofs([1])
