"""A plain torch loop on a Gymnasium vector environment: advantage actor-critic, with no SB3."""

import numpy as np
import torch
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from torch import nn

import currl

SPACE = currl.TaskSpace(length=currl.Float(0.1, 2), force_mag=currl.Float(2, 10))
N_ENVS, ROLLOUT_STEPS, DISCOUNT = 16, 16, 0.98
# These bring values and inputs near 1. Without them, the policy collapses on some seeds.
REWARD_SCALE, INPUT_SCALE = 0.1, torch.tensor([0.5, 0.5, 5.0, 1.0])


def main(steps: int = 100_000) -> RecordEpisodeStatistics:
    teacher = currl.make_teacher("auto", SPACE, seed=0)
    envs = RecordEpisodeStatistics(currl.make_vector_env("CartPole-v1", teacher, N_ENVS, apply="attributes"))

    torch.manual_seed(0)
    actor, critic = (nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, width)) for width in (2, 1))
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=5e-3)
    observations, _ = envs.reset(seed=0)
    ended = np.zeros(N_ENVS, bool)
    for _ in range(max(steps // (N_ENVS * ROLLOUT_STEPS), 1)):
        rollout = []
        for _ in range(ROLLOUT_STEPS):
            inputs = INPUT_SCALE * torch.as_tensor(observations)
            policy = torch.distributions.Categorical(logits=actor(inputs))
            actions = policy.sample()
            observations, rewards, terminated, truncated, _ = envs.step(actions.numpy())
            # In Gymnasium's default mode, the step after an ending only resets. It is not trained on.
            outcome = (torch.as_tensor(each).float() for each in (REWARD_SCALE * rewards, terminated, ended))
            rollout.append((policy.log_prob(actions), critic(inputs)[:, 0], *outcome))
            ended = terminated | truncated

        returns = critic(INPUT_SCALE * torch.as_tensor(observations))[:, 0].detach()
        loss = torch.zeros(())
        for log_probs, values, rewards, terminated, only_reset in reversed(rollout):
            # A reset-only step saw the last observation, whose value a truncated episode bootstraps from.
            returns = torch.where(
                only_reset > 0, values.detach(), rewards + DISCOUNT * (1 - terminated) * returns
            )
            advantages = returns - values  # zero where the step only reset
            loss += (advantages.square() - log_probs * advantages.detach()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    envs.close()
    return envs


if __name__ == "__main__":
    print(f"Recent return: {np.mean(main().return_queue):.0f}")
