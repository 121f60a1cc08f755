"""The reasons for which a site's runner leaves a task open. Only the code is sent, so no text leaves the site."""

from typing import Literal

Refusal = Literal["not-proven", "not-approved", "already-evaluated", "not-evaluated", "files-changed", "quota", "error"]

REFUSAL_DESCRIPTIONS: dict[str, str] = {
    "not-proven": "the ledger does not prove that this plan was locked and unblinded",
    "not-approved": "its custodian has not approved this plan with `prespec runner approve`",
    "already-evaluated": "it has evaluated another plan of this study",
    "not-evaluated": "it has no record of evaluating this study",
    "files-changed": "its files are missing or have changed since their registration",
    "quota": "it has reached its daily limit of checks",
    "error": "it reported an internal error",
}
