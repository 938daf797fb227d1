"""Gymnasium-Robotics' medium PointMaze, with the goal ever further along the way to the far corner.

Needs `pip install 'currl[robotics]'`.
"""

import gymnasium
import gymnasium_robotics

import currl

gymnasium.register_envs(gymnasium_robotics)

# Cells as (row, column), from the start.
PATH = [(1, 1), (1, 2), (2, 2), (3, 2), (3, 3), (3, 4), (4, 4), (4, 5), (4, 6), (5, 6), (6, 6)]


class PointMaze(gymnasium.Wrapper):
    """Turns currl's `options["task"]` into the options that PointMaze knows."""

    def __init__(self, **options) -> None:
        super().__init__(gymnasium.make("PointMaze_Medium-v3", continuing_task=False, **options))

    def reset(self, *, seed=None, options=None):
        distance = options["task"]["distance"] if options else len(PATH) - 1
        return self.env.reset(seed=seed, options={"reset_cell": PATH[0], "goal_cell": PATH[distance]})


problem = currl.Problem(
    PointMaze,
    space=currl.TaskSpace(distance=currl.Int(1, len(PATH) - 1)),
    target={"distance": len(PATH) - 1},
    score="success",
    threshold=0.9,
    steps=1_000_000,
    learner_options={"normalize": "all", "n_steps": 256, "batch_size": 512},
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
