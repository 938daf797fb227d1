"""Helper threads change how long a run takes, and nothing else."""

import multiprocessing
import threading

import gymnasium
import numba
import numpy as np
import pytest
import torch
from gymnasium import spaces

from currl import CurrlError
from currl.agents import PPO, SharedCnn, compiled, kernel_threads, threads
from currl.agents.kernels import team

VIEW = spaces.Box(0, 255, (3, 7, 7), np.uint8)
ROW, BOX = spaces.Box(0, 255, (6,)), spaces.Box(-1, 1, (2,))
CASES = {
    "dense": ("MlpPolicy", ROW, spaces.Discrete(3), {}),
    "gaussian": ("MlpPolicy", ROW, BOX, {}),
    "convolutional": ("CnnPolicy", VIEW, BOX, {"features_extractor_class": SharedCnn}),
    "recurrent": ("MlpLstmPolicy", ROW, spaces.Discrete(3), {}),
}


class Static(gymnasium.vector.VectorEnv):
    """Random observations and rewards, fast enough that the helpers stay awake."""

    num_envs = 300

    def __init__(self, observation_space, action_space):
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.rng = np.random.default_rng(0)

    def reset(self, **_):
        space = self.single_observation_space
        return self.rng.integers(3, size=(self.num_envs, *space.shape)).astype(space.dtype), {}

    def step(self, actions):
        rewards, ends = self.rng.random((2, self.num_envs))
        return self.reset()[0], rewards, ends < 0.1, ends > 0.95, {}


def trained(case, count):
    policy, observation_space, action_space, policy_kwargs = CASES[case]
    steps = 4 if case == "convolutional" else 16
    settings = {"n_steps": steps, "batch_size": 300 * steps, "n_epochs": 3, "ent_coef": 0.01, "seed": 0}
    with kernel_threads(count):
        model = PPO(policy, Static(observation_space, action_space), policy_kwargs=policy_kwargs, **settings)
        model.learn(2 * 300 * steps)
    return model


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy().tobytes()


@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads_gives_the_same_bits(case):
    alone = trained(case, 1)
    for count in (2, 3):
        helped = trained(case, count)
        assert weights(helped) == weights(alone)
        assert helped.logger.name_to_value == alone.logger.name_to_value


@numba.njit
def _note(arguments, piece, thread):
    """The leader's pieces wait, asleep, until a helper has taken one."""
    members, takers = arguments
    if piece == team.ALL:
        return team.share(members, team.own_pieces(arguments), len(takers))
    takers[piece] += 1 + thread
    for _ in range(0 if thread else 30_000):
        if team._read((members[0], team._FINISHED)):
            break
        team._call((team._read((members[0], team._SLEEP)), 1000))
    return 0


def _share_notes(members, takers):
    return _note((members, takers), team.ALL, team.LEADER)


def test_each_piece_runs_once_and_the_leaders_come_first():
    _share_notes(team.gather_team(1), np.zeros(0, np.int64))  # a helper would end during the compiling
    team.gather_team(3)
    for pieces in (2, 3, 1000):
        takers = np.zeros(pieces, np.int64)
        own = _share_notes(team.gather_team(2), takers)
        assert own < pieces and takers.tolist() == [1] * own + [2] * (pieces - own)


def test_the_leader_does_everything_when_no_helper_comes(monkeypatch):
    board = np.zeros_like(team._board)
    monkeypatch.setattr(compiled, "gather_team", lambda count: (board.ctypes.data, count))
    assert weights(trained("dense", 4)) == weights(trained("dense", 1))
    assert board.any()


def _send_weights(pipe):
    torch.set_num_threads(1)  # torch's own pool hangs after a fork
    pipe.send((weights(trained("dense", 2)), [each.name for each in threading.enumerate()]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_helpers_of_its_own():
    before = torch.get_num_threads()
    torch.set_num_threads(1)  # the first weights' rounding depends on it
    try:
        expected, context = weights(trained("dense", 2)), multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        child = context.Process(target=_send_weights, args=(theirs,), daemon=True)
        child.start()
    finally:
        torch.set_num_threads(before)
    assert ours.poll(60)
    found, names = ours.recv()
    child.join()
    assert found == expected and "currl-1" in names


def test_idle_helpers_end():
    trained("dense", 2)
    team._helpers[1].join(60)
    assert not team._helpers[1].is_alive()


@pytest.mark.parametrize(("of_torch", "cores", "expected"), [(1, 16, 1), (4, 2, 2), (3, 16, 3), (64, 64, 8)])
def test_the_count_follows_torch_within_the_cores(of_torch, cores, expected, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: of_torch)
    monkeypatch.setattr(threads, "_usable_cores", lambda: cores)
    with kernel_threads(5):
        assert threads.thread_count() == 5
    assert threads.thread_count() == expected
    with pytest.raises(CurrlError, match="threads"), kernel_threads(0):
        pass
