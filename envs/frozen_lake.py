"""FrozenLake with the goal ever further away: the task picks a map, and each map is its own environment.

The maps and the limit are those of RLlib's curriculum example. The last goal takes 14 of the 16 steps.
"""

import gymnasium

import currl

LAKE = ["SFFHFFFH", "FFFHFFFF", "FFFFFFFF", "FFFFFFFF", "HFFFFFFF", "HHFFFFHF", "FFFFFHHF", "FHFFFFFF"]
GOALS = [(2, 2), (5, 4), (7, 7)]  # row and column
MAX_STEPS = 16


def lake_map(level: int) -> list[str]:
    row, column = GOALS[level]
    return [line[:column] + "G" + line[column + 1 :] if i == row else line for i, line in enumerate(LAKE)]


def frozen_lake(level: int = 2) -> gymnasium.Env:
    return gymnasium.make(
        "FrozenLake-v1", desc=lake_map(level), is_slippery=False, max_episode_steps=MAX_STEPS
    )


problem = currl.Problem(
    frozen_lake,
    space=currl.TaskSpace(level=currl.Int(0, 2)),
    apply="kwargs",
    target={"level": 2},
    threshold=0.99,
    steps=300_000,
    teacher="staged",
    teacher_options={"staged": {"promote_score": 0.99, "rehearsal": 0}},
    learner_options={
        "n_steps": 32,
        "batch_size": 128,
        "learning_rate": 3e-3,
        "gamma": 0.9,
        "ent_coef": 0.01,
        "normalize": "none",
    },
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
