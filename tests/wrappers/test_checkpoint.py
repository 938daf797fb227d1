"""Checkpoints around a user's own `learn()`."""

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
from sb3_contrib import RecurrentPPO
from small_runs import assert_same_state, events
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import currl
from currl.agents import PPO
from currl.wrappers.model_state import model_state

SIZES = currl.TaskSpace(size=currl.Int(5, 7))
SPACE = currl.TaskSpace(size=currl.Int(5, 7), door=currl.Choice([False, True]))
ON_POLICY = {
    "n_steps": 16,
    "batch_size": 32,
    "n_epochs": 1,
    "learning_rate": lambda left: 1e-3 * (left + 0.1),
}


def off_policy(**changes):
    options = {"learning_starts": 32, "buffer_size": 160, "batch_size": 8, "train_freq": 8}
    return {**options, "policy_kwargs": {"net_arch": [8]}, **changes}


class Drift(gymnasium.Env):
    """An outside environment that can save its state."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps_left = self.np_random.normal(size=1), options["task"]["size"]
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position, self.steps_left = self.position + action + self.np_random.normal(), self.steps_left - 1
        return self.position.astype(np.float32), -abs(self.position[0]), False, not self.steps_left, {}

    def state_dict(self):
        return {"position": self.position, "steps_left": self.steps_left}

    def load_state_dict(self, state):
        vars(self).update(state)


def make_env(env="currl/KeyDoorLight-v0", n_envs=4, space=SPACE, **options):
    return currl.make_vec_env(env, currl.make_teacher("auto", space, seed=0), n_envs, seed=0, **options)


def ddpg():
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))
    return sb3.DDPG("MlpPolicy", make_env(Drift, space=SIZES), seed=0, action_noise=noise, **off_policy())


MODELS = {
    "currl PPO": lambda: PPO("MlpPolicy", make_env(), seed=0, **ON_POLICY),
    "PPO, normalised and stacked": lambda: sb3.PPO(
        "MlpPolicy", VecNormalize(VecFrameStack(make_env(), 2)), seed=0, **ON_POLICY
    ),
    "PPO with gSDE": lambda: sb3.PPO(
        "MlpPolicy", make_env(Drift, space=SIZES), use_sde=True, seed=0, **ON_POLICY
    ),
    "RecurrentPPO": lambda: RecurrentPPO(
        "MlpLstmPolicy", make_env(), seed=0, policy_kwargs={"lstm_hidden_size": 4}, **ON_POLICY
    ),
    "DQN": lambda: sb3.DQN("MlpPolicy", make_env(), seed=0, target_update_interval=40, **off_policy()),
    "SAC": lambda: sb3.SAC("MlpPolicy", VecNormalize(make_env(Drift, space=SIZES)), seed=0, **off_policy()),
    "DDPG with noise": ddpg,
}


class Crash(BaseCallback):
    def __init__(self, at):
        super().__init__()
        self.at = at

    def _on_step(self):
        if self.num_timesteps >= self.at:
            raise KeyboardInterrupt
        return True


def learn(model, folder, *others, steps=256, crash_at=None, **options):
    callbacks = [currl.CheckpointCallback(folder, every_seconds=0), currl.TeacherCallback(16), *others]
    if crash_at is None:
        return model.learn(steps, callbacks, **options)
    with pytest.raises(KeyboardInterrupt):
        model.learn(steps, [*callbacks, Crash(crash_at)], **options)
    return model


@pytest.mark.parametrize("name", MODELS)
def test_running_a_script_again_ends_where_an_unbroken_run_does(name, tmp_path, capsys):
    """Faults elsewhere: a resumed run diverges, and a normalised agent collapses after reloading."""
    unbroken = model_state(MODELS[name]().learn(256, currl.TeacherCallback()))
    learn(MODELS[name](), tmp_path, crash_at=140)
    assert_same_state(model_state(learn(MODELS[name](), tmp_path)), unbroken)
    assert "checkpoint at step 128" in capsys.readouterr().err


def test_save_and_load_between_calls_of_learn(tmp_path):
    def build():
        return PPO("MlpPolicy", make_env(), seed=0, n_steps=16, batch_size=32)

    model = build().learn(128)
    currl.save_checkpoint(model, tmp_path)
    expected = model_state(model.learn(128, reset_num_timesteps=False))
    other = build()
    assert currl.load_checkpoint(other, tmp_path) == 128
    assert_same_state(model_state(other.learn(128, reset_num_timesteps=False)), expected)


def test_an_outside_environment_loses_only_its_unfinished_episodes(tmp_path):
    def build():
        space = currl.TaskSpace(gravity=currl.Float(5, 20))
        return sb3.DQN(
            "MlpPolicy", make_env("CartPole-v1", 2, space, apply="attributes"), seed=0, **off_policy()
        )

    model = build().learn(144)
    currl.save_checkpoint(model, tmp_path)
    other = build()
    currl.load_checkpoint(other, tmp_path)
    assert_same_state(other.env.teacher.state_dict(), model.env.teacher.state_dict())
    assert np.array_equal(other.env.feed.playing.table, model.env.feed.playing.table)
    assert np.array_equal(other.replay_buffer.observations, model.replay_buffer.observations)
    assert other.replay_buffer.dones[other.replay_buffer.pos - 1].all()
    assert other.learn(64, reset_num_timesteps=False).num_timesteps == 208


def test_hindsight_replay_resumes_exactly(tmp_path):
    def build():
        with gymnasium.make("currl/PointMass-v0") as env:
            space = env.unwrapped.task_space
        options = off_policy(learning_starts=208, buffer_size=1000, replay_buffer_class=sb3.HerReplayBuffer)
        return sb3.SAC("MultiInputPolicy", make_env("currl/PointMass-v0", 1, space), seed=0, **options)

    unbroken = model_state(build().learn(256))
    learn(build(), tmp_path, crash_at=230)
    assert_same_state(model_state(learn(build(), tmp_path)), unbroken)


def test_curves_go_on_without_doubled_steps_and_the_best_model_is_remembered(tmp_path):
    def run(**options):
        evaluation = EvalCallback(make_env(n_envs=1), eval_freq=8, n_eval_episodes=1, verbose=0)
        model = PPO("MlpPolicy", make_env(), seed=0, tensorboard_log=str(tmp_path), **ON_POLICY)
        evaluation.best_mean_reward = options.pop("best", -np.inf)
        learn(model, tmp_path / "saved", evaluation, reset_num_timesteps=False, **options)
        return evaluation

    run(crash_at=180, best=5.0)
    assert run().best_mean_reward == 5.0
    logged = events(tmp_path / "PPO_0")
    assert sorted(step for step, _ in logged["eval/mean_reward"]) == list(range(32, 257, 32))
    assert sorted(step for step, _ in logged["teacher/scores_told"]) == [64, 128, 192, 256]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PPO("MlpPolicy", make_env(n_envs=2)), "of 4 environments"),
        (lambda: PPO("MlpPolicy", VecNormalize(make_env())), "under 0 vector wrappers"),
        (lambda: PPO("MlpPolicy", make_env(), policy_kwargs={"net_arch": [8]}), "differs from it in"),
        (lambda: sb3.A2C("MlpPolicy", make_env()), "holds a PPO"),
    ],
)
def test_a_model_built_another_way_is_refused(tmp_path, build, message):
    currl.save_checkpoint(MODELS["currl PPO"](), tmp_path)
    with pytest.raises(currl.CurrlError, match=message):
        currl.load_checkpoint(build(), tmp_path)
