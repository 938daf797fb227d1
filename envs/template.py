"""A template for your own environment, which `currl new` copies. Change the two parts, and run:

currl check FILE
currl train FILE --until 0.95
currl compare FILE --teachers target,auto --seeds 5
"""

import gymnasium
import numpy as np

import currl


# 1. Your environment, as it already is. It need not know about currl.
class Corridor(gymnasium.Env):
    """Walk to the far end. A sign in each cell shows which of three ways leads on; the others are traps."""

    observation_space = gymnasium.spaces.Box(0, 1, (3,), np.float32)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, length=20):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return self.new_sign(), {}

    def step(self, action):
        lost = action != self.sign
        self.position += not lost
        arrived = self.position == self.length
        return self.new_sign(), float(arrived), bool(lost or arrived), False, {"is_success": arrived}

    def new_sign(self):
        self.sign = self.np_random.integers(3)
        return np.eye(3, dtype=np.float32)[self.sign]


# 2. Its tasks. The commands look for the name `problem`.
problem = currl.Problem(
    Corridor,  # a Gymnasium id, a class, or a function that makes the environment
    space=currl.TaskSpace(length=currl.Int(1, 20)),  # the knobs: Int, Float, Choice, Array or Index
    apply="attributes",  # how a task gets in: "options", "attributes", "kwargs", "seed" or f(env, task)
    # All that follows is optional.
    target={"length": 20},  # the tasks that matter; by default all of them
    score="is_success",  # an info key, "return", or a function of an episode's last info
    threshold=0.95,  # the score on the target that counts as solved
    steps=100_000,
    teacher="auto",
    teacher_options={"staged": {"lessons": [{"length": 2}, {"length": 8}], "promote_score": 0.8}},
    learner_options={"gamma": 0.95},  # arguments of SB3's PPO, and n_envs
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
