"""Generator of docs/reference/lifecycle.md from the state transition table."""

from registry.core.studies.lifecycle import FINAL_STATES, TRANSITIONS, StudyState, Transition

TRANSITION_DESCRIPTIONS = {
    Transition.PROPOSE: ("the team", "Replaces a draft's plan or proposes an amendment, and queues its preflight."),
    Transition.LOCK: ("the team", "Records the plan in the ledger and fixes any embargo. Needs a passing preflight."),
    Transition.AMEND: ("the team", "Locks the proposal as the next version, with a reason. Voids every approval."),
    Transition.WITHDRAW: ("the team", "Ends the study publicly, with a reason."),
    Transition.REQUEST: ("the team", "Requests approval from the custodians of every cohort, including development."),
    Transition.APPROVE: ("a custodian who was never on the team", "Approves one version of the plan for one cohort."),
    Transition.DECLINE: ("a custodian who was never on the team", "Voids the whole request, with a reason."),
    Transition.UNBLIND: ("the last approval", "Queues the study's only evaluation, which cannot be cancelled."),
    Transition.REPORT: ("a worker", "Stores the results."),
    Transition.FAIL: ("a worker", "Records, with a fixed code, that the run could not finish. Nothing is released."),
    Transition.RESUME: ("an operator", "Queues the failed run again, under the same lock and approvals."),
}


def render_page() -> str:
    edges = [
        f"    {source} --> {target}: {transition}"
        for (source, transition), target in TRANSITIONS.items()
        if transition != Transition.PROPOSE
    ]
    lines = [
        "# The study lifecycle",
        "",
        "```mermaid",
        "stateDiagram-v2",
        f"    [*] --> {StudyState.DRAFT}",
        *edges,
        *(f"    {state} --> [*]" for state in FINAL_STATES),
        "```",
        "",
        "| transition | from | by | effect |",
        "| --- | --- | --- | --- |",
    ]
    for transition in Transition:
        states = ", ".join(source for source, allowed_transition in TRANSITIONS if allowed_transition == transition)
        lines.append(f"| {transition} | {states} | {' | '.join(TRANSITION_DESCRIPTIONS[transition])} |")
    return "\n".join(lines) + "\n"
