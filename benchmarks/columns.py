"""Training steps per CPU second of a progressive policy on Catch, under currl's PPO and under stock SB3's."""

import time

import stable_baselines3
import torch

import currl
from currl.agents import PPO, ProgressivePolicy, add_column
from currl.experiments.problems import load_problem

ROLLOUTS = 15
NETWORKS = {
    "dense, linear laterals": {},
    "dense, adapters": {"lateral": "adapter"},
    "convolutional, adapters": {"lateral": "adapter", "convolutions": [[12, 4, 2]], "net_arch": [64]},
}


def speed(learner: type, network: dict, columns: int) -> float:
    problem = load_problem("catch")
    options = {key: problem.learner_options[key] for key in ("n_steps", "batch_size", "n_epochs")}
    teacher = currl.make_teacher("uniform", problem.space, seed=0)
    env = currl.make_vec_env(problem.env, teacher, problem.learner_options["n_envs"], seed=0)
    model = learner(ProgressivePolicy, env, policy_kwargs=dict(network), device="cpu", seed=0, **options)
    for _ in range(columns - 1):
        add_column(model)
    model.learn(1)  # loads the kernels
    start = time.process_time()
    model.learn(ROLLOUTS * model.n_envs * model.n_steps)
    return model.num_timesteps / (time.process_time() - start)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Network | Columns | currl's PPO | Stock PPO |\n|---|---|---|---|")
    for name, network in NETWORKS.items():
        for columns in (2, 6) if network else (1, 2, 6):
            speeds = (speed(learner, network, columns) for learner in (PPO, stable_baselines3.PPO))
            print(f"| {name} | {columns} | {' | '.join(f'{round(each, -3):,.0f}' for each in speeds)} |")
