import pytest

from registry.core.studies.lifecycle import (
    FINAL_STATES,
    TRANSITIONS,
    ConflictError,
    StudyState,
    Transition,
    get_next_state,
)


def find_reachable_states(start):
    visited_states = {start}
    while new_states := {end for (state, _), end in TRANSITIONS.items() if state in visited_states} - visited_states:
        visited_states |= new_states
    return visited_states


def test_every_state_is_reachable_and_can_reach_final_state():
    assert find_reachable_states(StudyState.DRAFT) == set(StudyState)
    assert set(FINAL_STATES) == {StudyState.REPORTED, StudyState.WITHDRAWN}
    assert all(find_reachable_states(state) & set(FINAL_STATES) for state in StudyState)


def test_unblinded_study_cannot_be_withdrawn():
    assert find_reachable_states(StudyState.RUNNING) == {StudyState.RUNNING, StudyState.REPORTED, StudyState.FAILED}


def test_conflict_error_lists_allowed_states():
    with pytest.raises(ConflictError, match=r"'running'\. To withdraw, it must be locked or requested"):
        get_next_state("running", Transition.WITHDRAW)
