"""Saving and loading the wrappers around outside environments."""

import gymnasium
import pytest
from echo_env import Driver, Echo, Ledger

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


class SavesItself(Echo):
    def state_dict(self):
        return {"level": self.level, "time": self.time}

    def load_state_dict(self, state):
        vars(self).update(state)


def wrapped(**task):
    return gymnasium.wrappers.TimeLimit(gymnasium.wrappers.ClipReward(SavesItself(**task), 0, 1), 3)


@pytest.mark.parametrize("layout", ["serial", "subproc"])
@pytest.mark.parametrize("apply", ["options", "kwargs"])
def test_an_environment_that_saves_its_state_resumes_exactly(layout, apply):
    """SB3 1643, 1526: a resumed run repeats episodes and diverges."""
    first, second = Ledger(needs=("trajectory",)), Ledger(needs=("trajectory",))
    with Driver(layout, wrapped, first, apply=apply) as unbroken:
        unbroken.reset(0)
        unbroken.run(8)
        state = unbroken.env.state_dict()
        unbroken.run(8)
    with Driver(layout, wrapped, second, apply=apply, seed=0) as resumed:
        resumed.env.load_state_dict(state)
        assert not resumed.env.needs_reset
        resumed.run(8)
    assert resumed.observations.tolist() == unbroken.observations.tolist()
    assert repr(second.heard) == repr(first.heard)


@pytest.mark.parametrize("layout", ["single", "serial", "sync-NextStep", "async-SameStep"])
def test_otherwise_only_unfinished_episodes_start_again(layout):
    first, second = Ledger(), Ledger()
    with Driver(layout, Echo, first) as stopped:
        stopped.reset(0)
        stopped.run(8)
        state = stopped.env.state_dict()
    with Driver(layout, Echo, second) as resumed:
        resumed.env.load_state_dict(state)
        resumed.reset()
        resumed.run(20)
    assert second.heard[: first.told] == first.heard
    assert sorted(each["id"] for each in second.heard)[: first.issued] == list(range(first.issued))
    assert all(each["score"] == each["id"] for each in second.heard)


def test_a_restarted_run_does_not_replay_its_first_episodes():
    """SB3 1643: a resumed run repeats episodes."""
    with Driver("serial", Echo, Ledger(), seed=0) as stopped:
        noise = stopped.reset()[:, 2].tolist()
        stopped.run(8)
        state = stopped.env.state_dict()
    noises = []
    for _ in range(2):
        with Driver("serial", Echo, Ledger(), seed=0) as resumed:
            resumed.env.load_state_dict(state)
            noises.append(resumed.reset()[:, 2].tolist())
    assert noises[0] == noises[1] != noise
