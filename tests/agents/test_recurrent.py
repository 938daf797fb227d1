import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from small_runs import assert_same_state, final_state, small_config
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.utils import explained_variance, obs_as_tensor

import currl
from currl.agents import PPO, SharedCnn
from currl.batched import select_rows
from currl.wrappers.model_policy import ModelPolicy

DEEP = {
    "features_extractor_kwargs": {"layers": [9, 7], "activation_fn": torch.nn.Tanh},
    "net_arch": {"pi": [5], "vf": []},
}
BARE = {"features_extractor_class": FlattenExtractor}
CHOPPED = {"features_extractor_class": CombinedExtractor, "sequence_steps": 4}
SEEING = {
    "features_extractor_class": SharedCnn,
    "features_extractor_kwargs": {"convolutions": [[3, 2, 1]], "layers": []},
}
MIXED = spaces.Dict(kind=spaces.Discrete(3), place=spaces.Box(-1, 1, (2,)))


def collected(env, n_steps=11, policy_kwargs=None, **settings):
    """A model with its second rollout in the buffer, and the memory that the rollout began with."""
    policy_kwargs = {"lstm_hidden_size": 10, **(policy_kwargs or {})}
    settings = {"batch_size": n_steps * env.num_envs, "n_epochs": 1, **settings}
    model = PPO("MlpLstmPolicy", env, n_steps=n_steps, policy_kwargs=policy_kwargs, seed=0, **settings)
    _, callback = model._setup_learn(10**6)
    for _ in range(2):
        model.collect_rollouts(model.env, callback, model.rollout_buffer, n_steps)
    return model


def replayed(policy, buffer, memories, length):
    """Log-probabilities, entropies and values by torch, starting from the rollout's memory every `length`."""
    results = []
    for step in range(buffer.buffer_size):
        if step % length == 0:
            memory = torch.tensor(memories[step])
        seen = obs_as_tensor(select_rows(buffer.observations, step), "cpu")
        distribution, values, memory = policy.step(seen, memory, torch.tensor(buffer.episode_starts[step]))
        actions = torch.tensor(buffer.actions[step])
        actions = actions.flatten() if isinstance(policy.action_space, spaces.Discrete) else actions
        results.append(torch.stack([distribution.log_prob(actions), distribution.entropy(), values]))
    return torch.stack(results, dim=1)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
@pytest.mark.parametrize(
    ("observations", "actions", "policy_kwargs", "n_envs", "length", "masked"),
    [
        (None, None, {}, 3, 11, False),
        (None, spaces.Box(-1, 1, (2,)), DEEP, 5, 11, True),
        (MIXED, None, CHOPPED, 45, 4, True),  # 135 sequences, a third of them cut short
        (spaces.Box(0, 255, (5, 4, 3), np.uint8), None, SEEING, 2, 11, False),
        (None, None, BARE | {"lstm_hidden_size": 40}, 1, 11, False),
    ],
)
def test_the_gradient_is_autograds(noise_envs, observations, actions, policy_kwargs, n_envs, length, masked):
    env = noise_envs(observations, actions, n_envs)
    settings = {"ent_coef": 0.03, "max_grad_norm": 1e9, "batch_size": 12 * n_envs}
    model = collected(env, policy_kwargs=policy_kwargs, **settings)
    buffer, memories = model.rollout_buffer, model.engine.memories
    with torch.no_grad():
        log_probs, _, values = replayed(model.policy, buffer, memories, 11).numpy()
        np.testing.assert_allclose([log_probs, values], [buffer.log_probs, buffer.values], atol=1e-5)
        for parameter in model.policy.parameters():  # so that some ratios are clipped
            parameter += 0.4 * torch.randn_like(parameter)
    assert memories[0].any() and buffer.episode_starts[1:].any()
    mask = np.random.default_rng(0).random((11, n_envs)) < (0.7 if masked else 1)

    twin = copy.deepcopy(model.policy)
    log_probs, entropies, values = replayed(twin, buffer, memories, length)[:, mask]
    advantages, returns, old = (
        torch.tensor(each[mask]) for each in (buffer.advantages, buffer.returns, buffer.log_probs)
    )
    advantages, ratios = (advantages - advantages.mean()) / advantages.std(), (log_probs - old).exp()
    policy_loss = -torch.minimum(advantages * ratios, advantages * ratios.clamp(0.8, 1.2)).mean()
    loss = policy_loss - 0.03 * entropies.mean() + 0.5 * (values - returns).square().mean()
    loss.backward()

    model.engine.update(model, buffer, mask if masked else None)
    logged = model.logger.name_to_value
    assert logged["train/loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert logged["train/clip_fraction"] == pytest.approx(((ratios - 1).abs() > 0.2).float().mean().item())
    assert logged["train/clip_fraction"] > 0
    explained = explained_variance(buffer.values[mask], buffer.returns[mask])
    assert logged["train/explained_variance"] == pytest.approx(explained, abs=1e-5)
    for ours, theirs in zip(model.policy.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-6, rtol=1e-3)


def test_the_cell_is_torchs(noise_envs):
    policy = PPO("MlpLstmPolicy", noise_envs(), policy_kwargs={"lstm_hidden_size": 3, **BARE}).policy
    cell = torch.nn.LSTMCell(5, 3)
    cell.weight_ih.data, cell.weight_hh.data = policy.gates.weight.data.split([5, 3], dim=1)
    cell.bias_ih.data, cell.bias_hh.data = policy.gates.bias.data, torch.zeros(12)
    seen, memory = torch.randn(2, 5), torch.randn(2, 6)
    expected = torch.cat(cell(seen, memory.chunk(2, dim=1)), dim=1)
    torch.testing.assert_close(policy.step(seen, memory, torch.zeros(2))[2], expected)


def test_memory_is_cleared_where_an_episode_starts(noise_envs):
    model = collected(noise_envs(n_envs=2))
    player, seen = ModelPolicy(model, 0), np.ones((2, 5), np.float32)
    player(seen, np.array([True, True]))
    first = player.memory.copy()
    player(seen, np.array([True, False]))
    assert np.array_equal(player.memory[0], first[0]) and not np.allclose(player.memory[1], first[1])
    state = model.predict(seen, model.predict(seen)[1], np.array([True, False]))[1]
    np.testing.assert_allclose(state[0], player.memory, atol=1e-6)


class Counter(gym.Env):
    """Shows its step count, pays nothing, and times out after three steps."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def reset(self, **_):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(1, self.time, np.float32), 0.0, False, self.time == 3, {}


def test_a_time_out_is_bootstrapped_with_the_episodes_memory():
    model = collected(stable_baselines3.common.vec_env.DummyVecEnv([Counter]), n_steps=4, gamma=0.5)
    memory, values = torch.zeros(1, 20), []
    for time in range(4):
        _, value, memory = model.policy.step(torch.full((1, 1), float(time)), memory, torch.zeros(1))
        values.append(value.item())
    buffer = model.rollout_buffer  # it holds the times 1, 2, 0 and 1, and time 2 comes next
    assert buffer.rewards.ravel() == pytest.approx([0, 0.5 * values[3], 0, 0], abs=1e-6)
    assert buffer.returns[-1, 0] == pytest.approx(0.5 * values[2], abs=1e-6)


class Cue(gym.Env):
    """Pays on its fourth step for the action that the first observation named."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        return 2, float(self.time == 4 and action == self.cue), self.time == 4, False, {}


def test_it_learns_to_remember_and_survives_saving(tmp_path):
    env = gym.vector.SyncVectorEnv([Cue] * 16)  # its reset-only steps are masked
    options = {"n_steps": 15, "batch_size": 240, "n_epochs": 4, "learning_rate": 0.01, "seed": 0}
    model = PPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 16}, **options).learn(5000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.95
    model.save(tmp_path / "model")
    loaded, state = PPO.load(tmp_path / "model"), None
    for seen in ([0, 1], [2, 2], [2, 2], [2, 2]):
        actions, state = loaded.predict(np.array(seen), state, deterministic=True)
    assert actions.tolist() == [0, 1]


def test_a_run_resumes_bit_for_bit(tmp_path):
    config = small_config(tmp_path)
    options = {"learner": "currl-lstm", "teacher": "uniform"}
    options["learner_options"] = {"n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 8}}
    whole = currl.train(config, steps=2048, out=tmp_path / "whole", **options)
    currl.train(config, steps=1024, out=tmp_path / "parts", **options)
    parts = currl.resume(tmp_path / "parts", steps=2048)
    assert final_state(parts.folder)["progress"]["_last_memory"].any()
    assert_same_state(final_state(whole.folder), final_state(parts.folder))
    assert parts.score == whole.score == currl.evaluate(parts.folder)["score"]


def test_what_it_cannot_do_is_refused(noise_envs):
    with pytest.raises(currl.CurrlError, match="RecurrentPPO"):
        PPO("MlpLstmPolicy", noise_envs(action_space=spaces.MultiDiscrete([2, 2])))
    with pytest.raises(currl.CurrlError, match="lstm_hidden_size"):
        PPO("MlpLstmPolicy", noise_envs(), policy_kwargs={"lstm_hidden_size": 0})
    model = collected(noise_envs())
    with pytest.raises(currl.CurrlError, match="needs its memory"):
        model.engine.sample(np.zeros((1, 5)), np.random.default_rng(0))
    model.rollout_buffer.returns[3] = np.nan
    before = copy.deepcopy(model.policy.state_dict())
    with pytest.raises(currl.CurrlError, match="NaN"):
        model.train()
    torch.testing.assert_close(model.policy.state_dict(), before)


class Alternating(currl.Teacher):
    def __init__(self):
        super().__init__(currl.TaskSpace(player=currl.Int(0, 1)), seed=0)
        self.scores = {0: [], 1: []}

    def propose(self, n):
        players = self.rng.integers(2, size=n)
        return self.space.tasks([{"player": int(each)} for each in players]).marked(player=players)

    def observe(self, tasks, scores):
        for task, score in zip(tasks, scores, strict=True):
            self.scores[task["player"]].append(score)


@pytest.mark.filterwarnings("ignore:With equal seeds")
@pytest.mark.parametrize("n_envs", [1, 16])
def test_another_player_keeps_its_own_memory(n_envs):
    teacher = Alternating()
    env = currl.make_vec_env(Cue, teacher, n_envs, apply=lambda env, task: None, seed=0)
    options = {"n_steps": 15, "batch_size": 15 * n_envs, "n_epochs": 4, "learning_rate": 0.01, "seed": 0}
    model, other = (
        PPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 16}, **options) for _ in range(2)
    )
    model.players[1] = other
    _, callback = model._setup_learn(1)
    memory = torch.zeros(n_envs, 32)
    for _ in range(6):  # episodes span rollouts, and one environment leaves the player idle for some steps
        model.collect_rollouts(model.env, callback, model.rollout_buffer, 15)
        buffer, theirs = model.rollout_buffer, model._rollout.played(1)
        for step in range(15):
            seen, starts = (torch.tensor(each[step]) for each in (buffer.observations, buffer.episode_starts))
            _, values, memory = other.policy.step(seen, memory, starts)
            np.testing.assert_allclose(
                buffer.values[step, theirs[step]], values.detach()[theirs[step]], atol=1e-5
            )
    if n_envs > 1:
        model.learn(10_000)
        assert min(np.mean(scores[-100:]) for scores in teacher.scores.values()) > 0.9
