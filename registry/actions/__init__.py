"""State changes of the registry. Each function checks permissions, updates the state and appends to the ledger."""
