"""Tasks that are not trained on or that name a player, and the signals that only a learner knows."""

import numpy as np
import pytest
import torch
from echo_env import Echo, Ledger, length_of
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

import currl
import currl.agents
from currl import CurrlError, TeacherCallback
from currl.wrappers import feed
from currl.wrappers.learner_signals import HeldEpisodes

SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}


class Metered(Echo):
    """Counts the steps of all its copies."""

    steps = 0

    def step(self, action):
        Metered.steps += 1
        *result, info = super().step(action)
        return *result, {**info, "action": int(action)}


class Rollouts(BaseCallback):
    """Keeps (steps, n_envs) levels, advantages and values, and the levels that the learner trains on."""

    def __init__(self):
        super().__init__()
        self.levels, self.advantages, self.values, self.trained_on = [], [], [], set()

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        buffer, rollout = self.model.rollout_buffer, getattr(self.model, "_rollout", None)
        levels = buffer.observations[..., 0].astype(int)
        self.trained_on |= set((levels if rollout is None else levels[rollout.mask(0)]).ravel().tolist())
        idle = np.zeros(levels.shape, bool) if rollout is None else ~rollout.played(0)
        self.levels += list(np.where(idle, -1, levels))
        self.advantages += list(buffer.advantages.copy())
        self.values += list(buffer.values.copy())


def every_third_untrained(ids):
    return {"train": ids % 3 != 0}


def always(action, model):
    with torch.no_grad():
        model.policy.action_net.weight.zero_()
        model.policy.action_net.bias[action] = 50
    return model


def make(layout, teacher, **options):
    if layout == "single":
        return currl.TeacherEnv(Metered, teacher, **options)
    if layout == "vec":
        return currl.make_vec_env(Metered, teacher, 4, **options)
    return currl.make_vector_env(Metered, teacher, 4, autoreset_mode=layout, **options)


LEARNERS = [
    (PPO, "vec"),
    (PPO, "single"),
    (currl.agents.PPO, "vec"),
    (currl.agents.PPO, "NextStep"),
    (currl.agents.PPO, "SameStep"),
    (currl.agents.PPO, "Disabled"),
]


@pytest.fixture(autouse=True)
def small_side_batches(monkeypatch):
    monkeypatch.setattr(feed, "SIDE_BATCH", 8)
    monkeypatch.setattr(feed, "SIDE_PATIENCE", 8)


@pytest.mark.parametrize(("learner", "layout"), LEARNERS)
def test_untrained_tasks_are_scored_and_counted_but_not_trained_on(learner, layout):
    teacher, rollouts = Ledger(needs=("length",), marks=every_third_untrained), Rollouts()
    model = learner("MlpPolicy", make(layout, teacher), **SMALL)
    Metered.steps = 0
    model.learn(200, [TeacherCallback(), rollouts])
    untrained = [each for each in teacher.heard if not each["train"]]
    assert len(untrained) > 10 and len(rollouts.trained_on) > 20
    assert all(level % 3 for level in rollouts.trained_on)
    assert [each["id"] for each in sorted(untrained, key=lambda each: each["id"])][:10] == list(
        range(0, 30, 3)
    )
    assert len({each["id"] for each in teacher.heard}) == teacher.told
    assert all(
        (each["score"], each["length"]) == (each["id"], length_of(each["id"])) for each in teacher.heard
    )
    assert model.num_timesteps == Metered.steps
    in_rollouts = np.count_nonzero(np.array(rollouts.levels) >= 0)
    assert teacher.extra_steps == Metered.steps - in_rollouts
    assert (teacher.extra_steps > 0) == (learner is PPO)


@pytest.mark.parametrize("layout", ["vec", "single"])
def test_a_teacher_may_wait_for_scores_before_it_lets_the_learner_train(layout):
    teacher = Ledger(marks=lambda ids: {"train": teacher.told >= 20})
    env, rollouts = make(layout, teacher), Rollouts()
    PPO("MlpPolicy", env, **SMALL).learn(150, [TeacherCallback(), rollouts])
    assert min(rollouts.trained_on) >= 20
    assert not rollouts.trained_on & {each["id"] for each in teacher.heard if not each["train"]}


def test_a_teacher_that_never_lets_the_learner_train_is_an_error(monkeypatch):
    monkeypatch.setattr(feed, "MAX_MARKED_IN_A_ROW", 10)
    model = PPO("MlpPolicy", make("single", Ledger(marks=lambda ids: {"train": False})), **SMALL)
    with pytest.raises(CurrlError, match=r"in a row.*currl\.agents\.PPO"):
        model.learn(16, TeacherCallback())


def test_an_off_policy_learner_stores_no_untrained_step():
    teacher = Ledger(marks=every_third_untrained)
    model = DQN("MlpPolicy", VecNormalize(make("vec", teacher)), buffer_size=1000, learning_starts=1000)
    model.learn(200, TeacherCallback())
    stored = model.replay_buffer.observations[: model.replay_buffer.pos, :, 0]
    assert stored.size > 50 and (stored % 3 != 0).all() and (stored == stored.round()).all()
    assert any(not each["train"] for each in teacher.heard)


@pytest.mark.parametrize("learner", [PPO, currl.agents.PPO])
def test_a_named_player_plays_its_tasks(learner):
    teacher = Ledger(marks=lambda ids: {"train": ids % 3 != 0, "player": ids % 3 == 0})
    model = always(0, learner("MlpPolicy", make("vec", teacher, score="action"), **SMALL))
    other = always(1, learner("MlpPolicy", Echo(), **SMALL))
    model.players = {1: other}
    Metered.steps = 0
    model.learn(200, TeacherCallback(players={1: other}))
    assert {(each["player"], each["score"]) for each in teacher.heard} == {(0, 0), (1, 1)}
    assert model.num_timesteps == Metered.steps


@pytest.mark.parametrize(
    ("options", "callback", "message"),
    [
        ({"marks": every_third_untrained}, None, "must not be trained on.*TeacherCallback"),
        ({"needs": ("value_loss",)}, None, "value_loss.*TeacherCallback"),
        ({"marks": lambda ids: {"player": ids < 8, "train": ids >= 8}}, {}, "players={1: model}"),
        ({"marks": lambda ids: {"player": ids < 8}}, {1: None}, "only currl.agents.PPO"),
    ],
)
def test_what_stock_sb3_cannot_do_is_an_error_before_any_step(options, callback, message):
    model = PPO("MlpPolicy", make("vec", Ledger(**options)), **SMALL)
    Metered.steps = 0
    with pytest.raises(CurrlError, match=message):
        model.learn(64, None if callback is None else TeacherCallback(players=callback))
    assert Metered.steps == 0


def test_an_off_policy_learner_has_no_value_loss():
    model = DQN("MlpPolicy", make("vec", Ledger(needs=("value_loss",))), buffer_size=10)
    with pytest.raises(CurrlError, match="on-policy"):
        model.learn(10, TeacherCallback())


SIGNALS = ("value_loss", "positive_value_loss", "mean_value", "length")


@pytest.mark.parametrize(("learner", "layout"), [*LEARNERS, (RecurrentPPO, "vec")])
def test_learner_signals_are_told_once_with_the_score(learner, layout):
    teacher, rollouts = Ledger(needs=SIGNALS), Rollouts()
    policy = "MlpLstmPolicy" if learner is RecurrentPPO else "MlpPolicy"
    short = {"n_steps": 3, "batch_size": 3}  # episodes span rollouts
    learner(policy, make(layout, teacher), **SMALL | short).learn(60, [TeacherCallback(), rollouts])
    levels, advantages, values = map(np.array, (rollouts.levels, rollouts.advantages, rollouts.values))
    finished = {level for level in range(levels.max() + 1) if (levels == level).sum() == length_of(level)}
    assert sorted(each["id"] for each in teacher.heard) == sorted(finished) and len(finished) > 15
    for each in teacher.heard:
        steps = levels == each["id"]
        own = advantages[steps]
        expected = np.abs(own).mean(), own.clip(0).mean(), values[steps].mean(), len(own)
        assert [each[name] for name in SIGNALS] == pytest.approx(expected, rel=1e-4, abs=1e-4)
        assert each["score"] == each["id"]


@pytest.mark.parametrize("learner", [PPO, RecurrentPPO])
def test_side_rollouts_get_the_value_loss_that_the_buffer_would_hold(learner):
    teacher = Ledger(needs=SIGNALS, marks=every_third_untrained)
    policy = "MlpLstmPolicy" if learner is RecurrentPPO else "MlpPolicy"
    model = learner(policy, make("vec", teacher), **SMALL, gamma=0.5, gae_lambda=0.5)
    with torch.no_grad():
        model.policy.value_net.weight.zero_()
        model.policy.value_net.bias.fill_(2)
    model.learn(40, TeacherCallback())
    by_level = {each["level"]: each for each in teacher.heard}
    # Level 6 terminates after three steps: errors −1, −1 and 6 − 2, so advantages −1, 0 and 4.
    assert [by_level[6][name] for name in SIGNALS] == pytest.approx([5 / 3, 4 / 3, 2, 3])
    # Level 9 is truncated after two: errors −1 and 9 + 1 − 2, so advantages 1 and 8.
    assert [by_level[9][name] for name in SIGNALS] == pytest.approx([4.5, 4.5, 2, 2])
    assert not by_level[6]["train"] and not by_level[9]["train"]


def test_episodes_of_a_rollout_that_was_broken_off_are_dropped():
    held, tasks = HeldEpisodes(1, ["value_loss"]), Ledger().ask(2)
    held.clock = 2
    held.hold([0], tasks[:1], [0.0], {})
    held.restart([0])
    held.clock = 4
    held.hold([0], tasks[1:], [1.0], {})
    _, scores, signals = held.release(np.array([[1.0], [-3.0]]), np.zeros((2, 1)))
    assert (scores.tolist(), signals["value_loss"].tolist(), held.waiting) == ([1], [2], [])
