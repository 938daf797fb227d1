import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.distributions import Categorical, kl_divergence

import currl
from currl.agents import MixMatch, ProgressivePolicy
from currl.agents.distillation import Demonstration, OnlineEwc, distil, play
from currl.agents.mix_match import MixMatchPolicy

SEEN, THREE = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain(actions=THREE, seen=SEEN, layers=()):
    return ActorCriticPolicy(seen, actions, lambda _: 0.0, net_arch=list(layers), ortho_init=False)


@pytest.mark.parametrize("actions", [THREE, spaces.Box(-1, 1, (2,))])
def test_one_student_takes_each_experts_own_region(actions):
    experts, student = [plain(actions), plain(actions)], plain(actions, layers=[32])
    untrained = plain(actions)
    regions = [(torch.rand(n, 2) + centre).numpy() for n, centre in ((500, -2), (20, 1))]
    shown = [Demonstration.of(*pair) for pair in zip(experts, regions, strict=True)]
    assert distil(student, shown, updates=150, batch_size=32, learning_rate=0.03) < 5e-3
    for each in shown:
        assert (
            distil(student, [each], updates=1, learning_rate=0)
            < 0.01
            < distil(untrained, [each], 1, 256, 0) / 5
        )


def test_a_temperature_sharpens_the_expert():
    expert, student, x = plain(), plain(), torch.randn(64, 2).numpy()
    shown = Demonstration.of(expert, x)
    distil(student, [shown], updates=200, batch_size=32, learning_rate=0.1, temperature=0.5)
    expected = (2 * shown.targets).softmax(1)
    torch.testing.assert_close(Demonstration.of(student, x).targets.exp(), expected, atol=0.01, rtol=0)


def test_experts_that_do_not_fit_are_refused():
    shown = [Demonstration.of(plain(), np.zeros((4, 2), np.float32))]
    for student, given, message in (
        (plain(spaces.Discrete(4)), shown, "actions are not"),
        (plain(seen=spaces.Box(0, 1, (3,))), shown, "saw shape"),
        (plain(spaces.MultiBinary(3)), shown, "Discrete or Box"),
        (plain(), [], "at least one"),
    ):
        with pytest.raises(currl.CurrlError, match=message):
            distil(student, given)


def test_online_ewc_squares_each_samples_gradient_and_decays():
    policy, ewc = plain(spaces.Discrete(2)), OnlineEwc(strength=4, decay=0.5)
    weight = policy.action_net.weight
    weight.data[:], policy.action_net.bias.data[:] = 0, 0  # either action then gives slopes of ±x/2
    assert ewc.penalty([weight]) == 0
    ewc.consolidate(policy, [weight], np.array([[1, 2], [-1, -2]], np.float32))
    assert ewc.fisher.tolist() == pytest.approx([0.1, 0.4, 0.1, 0.4])
    ewc.consolidate(policy, [weight], np.array([[7, 0]], np.float32))
    assert ewc.fisher.tolist() == pytest.approx([0.55, 0.2, 0.55, 0.2])
    weight.data[0, 0] = 3
    assert ewc.penalty([weight]).item() == pytest.approx(4 / 2 * 0.5 * 0.55 * 9)


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_mix_and_match_mixes_probabilities_and_adds_its_loss(alpha):
    policy = MixMatchPolicy(SEEN, THREE, lambda _: 0.0, simple_actions=[0, 2], match=2.0, ortho_init=False)
    policy.simple[1].weight.data.normal_()
    policy.alpha.fill_(alpha)
    x, actions = torch.randn(8, 2), torch.tensor([0, 2] * 4)
    simple = (
        torch.zeros(8, 3).index_copy(1, torch.tensor([0, 2]), policy.simple(x)[:, [0, 2]].softmax(1)).detach()
    )
    alone = policy.get_distribution(x).distribution
    values, log_probs, _ = policy.evaluate_actions(x, actions)
    expected = ((1 - alpha) * simple + alpha * alone.probs)[range(8), actions]
    torch.testing.assert_close(log_probs.exp(), expected)
    matching = 2 * (1 - alpha) * kl_divergence(Categorical(simple), alone).mean()
    (slope,) = torch.autograd.grad(matching, policy.action_net.weight)
    (0 * values.sum() + 0 * log_probs.sum()).backward()
    torch.testing.assert_close(policy.action_net.weight.grad, slope)


def test_mix_and_match_hands_over_and_is_judged_on_the_complex_agent(tmp_path):
    options = {"simple_actions": [1], "mix_steps": 64, "match": 0.0}
    model = MixMatch(
        "MlpPolicy", "CartPole-v1", n_steps=32, batch_size=32, n_epochs=1, policy_kwargs=options, seed=0
    )
    assert (model.learn(32).rollout_buffer.actions == 1).all()
    assert 0.3 < model.engine.sample(np.zeros((200, 4), np.float32), np.random.default_rng(0)).mean() < 0.7
    alphas = [model.learn(32, reset_num_timesteps=False).policy.alpha.item() for _ in range(3)]
    assert alphas == [0.5, 1, 1]
    model.save(tmp_path / "model")
    assert stable_baselines3.PPO.load(tmp_path / "model").policy.alpha == 1
    with pytest.raises(currl.CurrlError, match="Discrete"):
        MixMatch("MlpPolicy", gymnasium.make("Pendulum-v1"))


def test_a_fresh_column_takes_its_normaliser_from_the_demonstrations():
    x = (torch.randn(200, 2) + 5).numpy()
    student = ProgressivePolicy(SEEN, THREE, lambda _: 0.0, normalize_observations=True)
    distil(student, [Demonstration.of(plain(), x)], updates=2)
    np.testing.assert_allclose(student.network.columns[0].normaliser.mean, x.mean(0), rtol=1e-5)


def test_long_demonstrations_are_thinned_evenly(monkeypatch):
    teacher = currl.make_teacher("uniform", currl.TaskSpace(variant=currl.Choice(["plain"])), seed=0)
    model = stable_baselines3.PPO("MlpPolicy", currl.make_vec_env("currl/Catch-v0", teacher), seed=0)
    whole = play(model, None, episodes=1).observations
    monkeypatch.setattr("currl.agents.distillation._KEPT_BYTES", 3 * whole[0].nbytes)
    assert len(whole) == 6 and np.array_equal(play(model, None, episodes=1).observations, whole[::2])
    assert teacher.issued == 0
