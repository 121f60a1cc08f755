"""State changes. Each action checks permissions, updates the database and appends to the ledger."""
