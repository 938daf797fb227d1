"""Callbacks and logs behave as under SB3."""

import numpy as np
import pytest
import stable_baselines3
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, CheckpointCallback, EvalCallback
from stable_baselines3.common.logger import KVWriter, Logger

import currl
from currl.agents import PPO

SHORT = {"n_steps": 6, "batch_size": 24, "n_epochs": 1, "seed": 0}


class Diary(BaseCallback):
    def __init__(self, stop_at=np.inf):
        super().__init__()
        self.stop_at, self.entries = stop_at, []

    def note(self, event):
        self.entries.append((event, self.n_calls, self.num_timesteps, self.model.num_timesteps))

    def events(self, *names):
        return [entry for entry in self.entries if entry[0] in names]

    def _on_rollout_start(self):
        self.note("start")

    def _on_step(self):
        self.note("step")
        return self.num_timesteps < self.stop_at

    def _on_rollout_end(self):
        self.note("end")

    def _on_training_end(self):
        self.note("done")


class Quiet(Diary):
    watches_steps = False


class HeardAgain(Quiet):
    def _on_step(self):
        return super()._on_step()


class Dumps(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append((step, dict(key_values), dict(key_excluded)))


def diaries(noise_envs, make_callbacks, arrange=list):
    """The same callbacks after a run of ours, and after one of SB3's."""
    both = make_callbacks(), make_callbacks()
    for kind, callbacks in zip((PPO, stable_baselines3.PPO), both, strict=True):
        kind("MlpPolicy", noise_envs(), **SHORT).learn(72, arrange(callbacks))
    return both


@pytest.mark.parametrize("kind", [Diary, HeardAgain])
@pytest.mark.parametrize("stop_at", [np.inf, 4, 36, 48])
def test_a_stepping_callback_hears_everything(kind, stop_at, noise_envs):
    ours, stock = diaries(noise_envs, lambda: [kind(stop_at), Diary()])
    assert [each.entries for each in ours] == [each.entries for each in stock]


@pytest.mark.parametrize("stop_at", [np.inf, 36])
@pytest.mark.parametrize(
    "arrange", [list, lambda callbacks: [CallbackList([CallbackList(callbacks[:1])]), *callbacks[1:]]]
)
def test_a_quiet_callback_beside_a_stepping_one_keeps_its_counters(stop_at, arrange, noise_envs):
    (quiet, loud), (stock_quiet, stock_loud) = diaries(noise_envs, lambda: [Quiet(), Diary(stop_at)], arrange)
    assert quiet.events("start", "end", "done") == stock_quiet.events("start", "end", "done")
    assert quiet.events("step") == stock_quiet.events("step")[::6]
    assert loud.entries == stock_loud.entries


def test_a_quiet_callback_costs_one_step_a_rollout_and_can_stop_the_run(noise_envs):
    quiet = Quiet(stop_at=50)
    model = PPO("MlpPolicy", noise_envs(), **SHORT).learn(1000, quiet)
    assert [entry[2] for entry in quiet.events("step")] == [4, 28, 52]
    assert model.num_timesteps == 52


def test_a_function_is_called_on_every_step(noise_envs):
    seen = []
    PPO("MlpPolicy", noise_envs(), **SHORT).learn(24, lambda local, _: not seen.append(local["n_steps"]))
    assert seen == list(range(6))


def test_a_callback_can_rewrite_rewards(noise_envs):
    def zero(local, _):
        local["rewards"][:] = 0
        return True

    model = PPO("MlpPolicy", noise_envs(), gamma=0, **SHORT).learn(24, zero)
    assert not model.rollout_buffer.rewards.any()


def test_sb3s_own_callbacks_work(noise_envs, tmp_path):
    evaluation = EvalCallback(noise_envs(), n_eval_episodes=2, eval_freq=5, log_path=tmp_path, verbose=0)
    PPO("MlpPolicy", noise_envs(), **SHORT).learn(48, [evaluation, CheckpointCallback(9, tmp_path)])
    assert evaluation.evaluations_timesteps == [20, 40]
    assert stable_baselines3.PPO.load(tmp_path / "rl_model_36_steps.zip").num_timesteps == 36


def test_logs_have_sb3s_tags_at_sb3s_steps(noise_envs):
    ours, stock = Dumps(), Dumps()
    for kind, dumps in ((PPO, ours), (stable_baselines3.PPO, stock)):
        model = kind("MlpPolicy", noise_envs(), **SHORT)
        model.set_logger(Logger(None, [dumps]))
        model.learn(72)
    assert len(ours.rows) == 3
    for (step, values, excluded), (stock_step, expected, stock_excluded) in zip(
        ours.rows, stock.rows, strict=True
    ):
        assert (step, excluded) == (stock_step, stock_excluded)
        # The environments' endings do not depend on the actions.
        for tag in ("rollout/ep_len_mean", "rollout/success_rate", "time/total_timesteps"):
            assert values[tag] == expected[tag]


def test_batched_episodes_are_logged_as_if_their_dicts_were_read():
    def windows(callback):
        teacher = currl.make_teacher(
            "uniform", currl.TaskSpace(size=currl.Int(5, 6), door=currl.Choice([False])), seed=0
        )
        env = currl.make_vec_env("currl/KeyDoorLight-v0", teacher, 32, seed=0)
        model = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, stats_window_size=90, seed=0).learn(
            1, callback
        )
        episodes = [(each["r"], each["l"]) for each in model.ep_info_buffer]
        return episodes, list(model.ep_success_buffer), model.rollout_buffer.rewards.tolist()

    def reads_infos(local, _):
        return bool(local["infos"][0])

    sizes = []
    lazy = windows(None)
    assert len(lazy[0]) == 90 and 0 < sum(lazy[1]) < 90
    assert lazy[:2] == windows(reads_infos)[:2]
    np.testing.assert_allclose(lazy[2], windows(reads_infos)[2], atol=1e-6)
    windows(lambda local, _: not sizes.append(len(local["self"].ep_info_buffer)))
    assert 0 < sizes[50] < sizes[-1]  # a stepping callback sees the window fill
