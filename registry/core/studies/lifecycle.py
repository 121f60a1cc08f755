"""The study state machine. `registry.permissions` defines who may trigger each transition."""

from enum import StrEnum


class StudyState(StrEnum):
    DRAFT = "draft"
    LOCKED = "locked"
    REQUESTED = "requested"
    RUNNING = "running"
    REPORTED = "reported"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"


class Transition(StrEnum):
    PROPOSE = "propose"
    LOCK = "lock"
    AMEND = "amend"
    WITHDRAW = "withdraw"
    REQUEST = "request"
    APPROVE = "approve"
    DECLINE = "decline"
    UNBLIND = "unblind"
    REPORT = "report"
    FAIL = "fail"
    RESUME = "resume"


TRANSITIONS: dict[tuple[StudyState, Transition], StudyState] = {
    (StudyState.DRAFT, Transition.PROPOSE): StudyState.DRAFT,
    (StudyState.DRAFT, Transition.LOCK): StudyState.LOCKED,
    (StudyState.LOCKED, Transition.PROPOSE): StudyState.LOCKED,
    (StudyState.LOCKED, Transition.AMEND): StudyState.LOCKED,
    (StudyState.LOCKED, Transition.WITHDRAW): StudyState.WITHDRAWN,
    (StudyState.LOCKED, Transition.REQUEST): StudyState.REQUESTED,
    (StudyState.REQUESTED, Transition.PROPOSE): StudyState.REQUESTED,
    (StudyState.REQUESTED, Transition.AMEND): StudyState.LOCKED,
    (StudyState.REQUESTED, Transition.WITHDRAW): StudyState.WITHDRAWN,
    (StudyState.REQUESTED, Transition.APPROVE): StudyState.REQUESTED,
    (StudyState.REQUESTED, Transition.DECLINE): StudyState.LOCKED,
    (StudyState.REQUESTED, Transition.UNBLIND): StudyState.RUNNING,
    (StudyState.RUNNING, Transition.REPORT): StudyState.REPORTED,
    (StudyState.RUNNING, Transition.FAIL): StudyState.FAILED,
    (StudyState.FAILED, Transition.RESUME): StudyState.RUNNING,
}
FINAL_STATES = tuple(state for state in StudyState if all(source_state != state for source_state, _ in TRANSITIONS))


class ConflictError(Exception):
    """The request conflicts with the current state. The message gives the reason and is safe to show to users."""


def is_transition_allowed(state: str, transition: Transition) -> bool:
    return (StudyState(state), transition) in TRANSITIONS


def get_next_state(state: str, transition: Transition) -> StudyState:
    """Return the state that follows `state` on `transition`. Raise ConflictError if it is not allowed."""
    if not is_transition_allowed(state, transition):
        states = " or ".join(
            source_state for source_state, allowed_transition in TRANSITIONS if allowed_transition == transition
        )
        raise ConflictError(f"The study's state is '{state}'. To {transition}, it must be {states}.")
    return TRANSITIONS[StudyState(state), transition]
