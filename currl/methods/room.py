"""The built-in problems `room`, for DIAYN, and `room-pixels`, for CARML."""

from currl.envs.room import BatchedRoom
from currl.methods.films import agent_film
from currl.methods.problem import Problem

_ROOM, _SPACE = "currl/Room-v0", BatchedRoom(1).task_space

positions = Problem(
    _ROOM,
    space=_SPACE,
    target={"x": 0.8, "y": -0.6},
    env_kwargs={"reward": "sparse", "size": 32, "horizon": 100},
    teacher="diayn",
    teacher_options={"diayn": {"discovery_steps": 1_500_000}},
    steps=2_000_000,
    threshold=0.9,
    learner_options={
        "n_envs": 128,
        "n_steps": 100,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 2,
        "batch_size": 1600,
        "learning_rate": 3e-3,
        "gamma": 0.95,
        "gae_lambda": 0.9,
        "ent_coef": 0.03,
    },
    pictures=agent_film,
)

pixels = Problem(
    _ROOM,
    space=_SPACE,
    env_kwargs={"observation": "pixels"},
    teacher="carml",
    teacher_options={"carml": {"discovery_steps": 3_000_000, "round_steps": 250_000}},
    steps=4_000_000,
    threshold=0.8,
    eval_episodes=256,
    learner="currl-lstm",
    learner_options={
        "n_envs": 64,
        "n_steps": 128,
        "normalize": "none",
        "n_epochs": 2,
        "batch_size": 4096,
        "learning_rate": 3e-3,
        "gamma": 0.9,
        "gae_lambda": 0.8,
        "ent_coef": 0.02,
    },
    pictures=agent_film,
)
