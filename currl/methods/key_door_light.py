"""The built-in problem `key-door-light`."""

from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.methods.problem import Problem

problem = Problem(
    "currl/KeyDoorLight-v0",
    space=BatchedKeyDoorLight.task_space,
    target={"size": 60, "door": True, "dark": True},
    steps=10_000_000,
    threshold=0.9,
    eval_episodes=512,
    # A target episode is as long as a dozen games, so at 20% they would be most of Bob's steps.
    teacher_options={"self-play": {"target_share": 0.03, "reward_scale": 0.01, "win_reward": 1}},
    learner_options={
        "n_envs": 256,
        "n_steps": 32,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 4,
        "batch_size": 1024,
        "learning_rate": 3e-3,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "ent_coef": 0.03,  # the best of those tried for the baseline, uniform
    },
)
