"""The registry app: signatures, cohorts, plans, studies and the ledger."""
