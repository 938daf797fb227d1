"""RLlib's PPO, with one teacher for all its remote environment runners.

Start a cluster with `ray start --head`, then run `python agents/rllib_ppo.py`. It needs `ray[rllib]`.
"""

import sys

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env

import currl

SPACE = currl.TaskSpace(length=currl.Float(0.25, 2), force_mag=currl.Float(2, 10))


def main(steps: int = 100_000, runners: int = 2) -> None:
    ray.init("auto")
    # Small batches, since one runner ends only a few dozen episodes between updates.
    teacher = currl.serve_teacher(currl.make_teacher("auto", SPACE, seed=0), batch_size=16)
    register_env("taught", lambda _: currl.TeacherEnv("CartPole-v1", teacher, apply="attributes"))

    config = PPOConfig().environment("taught").debugging(seed=0)
    config.env_runners(num_env_runners=runners, num_cpus_per_env_runner=0.5)
    config.training(train_batch_size_per_learner=2000, minibatch_size=250, num_epochs=6, lr=3e-4)
    algorithm = config.build_algo()
    taken = 0
    while taken < steps:
        result = algorithm.train()["env_runners"]
        taken, heard = int(result["num_env_steps_sampled_lifetime"]), teacher.state_dict()["told"]
        print(f"{taken} steps, mean return {result['episode_return_mean']:.0f}, {heard} scores told")
    algorithm.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
