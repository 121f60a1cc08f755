"""State changes of evaluations. Each function checks permissions, updates the state and appends to the ledger."""
