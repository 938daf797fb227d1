"""Stock SAC with hindsight experience replay, on Gymnasium-Robotics' U-shaped PointMaze.

Needs `pip install 'currl[robotics]'`. The replay buffer calls `compute_reward` on the first environment for
the steps of all tasks, so that function must not depend on the task being played. PointMaze's does not.
"""

from pathlib import Path

import gymnasium
import gymnasium_robotics
from stable_baselines3 import SAC, HerReplayBuffer

import currl

gymnasium.register_envs(gymnasium_robotics)

START = (1, 1)
SPACE = currl.TaskSpace(goal_cell=currl.Choice([(1, 2), (1, 3), (2, 3), (3, 3), (3, 2), (3, 1)]))
HORIZON = 200


class PointMaze(gymnasium.Wrapper):
    """Hands the task to PointMaze under the names that it knows."""

    def __init__(self) -> None:
        super().__init__(
            gymnasium.make("PointMaze_UMaze-v3", continuing_task=False, max_episode_steps=HORIZON)
        )

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"reset_cell": START, **options["task"]})


def main(steps: int = 30_000, out: Path = Path("runs/sac_her")) -> SAC:
    teacher = currl.make_teacher("learnability", SPACE, seed=0)
    env = currl.make_vec_env(PointMaze, teacher, n_envs=4, score="success", seed=0)
    model = SAC(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        buffer_size=100_000,
        learning_starts=HORIZON * env.num_envs,  # hindsight needs finished episodes
        learning_rate=1e-3,
        gamma=0.98,
        policy_kwargs={"net_arch": [64, 64]},
        seed=0,
        tensorboard_log=str(out),
    )
    return model.learn(steps, callback=currl.TeacherCallback())


if __name__ == "__main__":
    recent = main().ep_info_buffer
    print(f"Recent success rate: {sum(episode['r'] for episode in recent) / len(recent):.2f}")
