"""The built-in problem `hallway`."""

from currl.envs.hallway import BatchedHallway
from currl.methods.films import agent_film
from currl.methods.problem import Problem

problem = Problem(
    "currl/Hallway-v0",
    space=BatchedHallway(1).task_space,
    steps=1_000_000,
    threshold=0.9,
    eval_episodes=512,
    pictures=agent_film,
    # With less entropy, Alice settles on the few pairs of cells that Bob gets wrong.
    teacher_options={"self-play": {"mode": "reverse", "alice_options": {"ent_coef": 0.1}}},
    learner_options={
        "n_envs": 128,
        "n_steps": 32,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 4,
        "batch_size": 512,
        "learning_rate": 3e-3,
        "gamma": 0.95,
        "gae_lambda": 0.9,
        "ent_coef": 0.05,
    },
)
