"""The report's statements on the order of the lock and the deposit of a planned cohort."""

from collections.abc import Iterator

from audits.core.history import Order
from audits.core.results import Results

_ORDER_TEMPLATES: dict[Order, str] = {
    "locked-first": "The ledger shows that the plan was locked before the data of {cohort} were deposited.",
    "amended-later": "The ledger shows that the plan was first locked before the data of {cohort} were deposited, and "
    "amended afterwards.",
    "deposited-first": "{cohort} was registered as planned, but its data were uploaded before the plan was locked.",
    "redeposited": "{cohort} was registered as planned, but its patients had been deposited in another cohort before "
    "the plan was locked.",
}


def describe_deposit_orders(results: Results) -> Iterator[str]:
    """Yield the sentences on each planned cohort of `results`. Yield none if no cohort was planned."""
    deposit_orders = results.history.deposit_orders if results.history else []
    for deposit_order in deposit_orders:
        cohort = results.cohorts[deposit_order.cohort_index]
        yield _ORDER_TEMPLATES[deposit_order.order].format(cohort=f"“{cohort.spec.name}”")
        yield f"It has {cohort.totals.patients:,} patients, and {deposit_order.planned_patients:,} were planned."
        if deposit_order.has_earlier_assays:
            yield "Some of its recorded assay dates precede the lock."
    if deposit_orders:
        yield "Assay dates are the custodian's statement, and are not verified."


def summarize_deposit_order(results: Results) -> str:
    """Return a clause to follow the lock time, or an empty string unless every cohort's deposit followed a lock."""
    orders = [cohort.order for cohort in results.history.deposit_orders] if results.history else []
    if len(orders) < len(results.cohorts) or set(orders) - {"locked-first", "amended-later"}:
        return ""
    if "amended-later" in orders:
        return "; first locked before the data were deposited, and amended afterwards"
    return "; verified to be before the data were deposited"
