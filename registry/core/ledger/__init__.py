"""The ledger's formats and proofs: digests, entries, the Merkle tree, checkpoints and timestamps."""
