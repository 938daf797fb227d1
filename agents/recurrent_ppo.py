"""sb3-contrib's RecurrentPPO on CartPoles whose speeds are hidden, so that the policy has to remember.

Needs `pip install 'currl[contrib]'`.
"""

from pathlib import Path

import gymnasium
import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecNormalize

import currl

SPACE = currl.TaskSpace(gravity=currl.Float(2, 20))


def hidden_speeds() -> gymnasium.Env:
    seen = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"), lambda state: state[::2], seen
    )


def main(steps: int = 50_000, out: Path = Path("runs/recurrent_ppo")) -> RecurrentPPO:
    teacher = currl.make_teacher("auto", SPACE, seed=0)
    # The attribute reaches the simulator under the wrapper.
    env = currl.make_vec_env(hidden_speeds, teacher, n_envs=8, apply="attributes", seed=0)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(env),
        n_steps=32,
        batch_size=256,
        n_epochs=4,
        learning_rate=3e-3,
        gamma=0.98,
        policy_kwargs={"lstm_hidden_size": 32, "net_arch": [32]},
        seed=0,
        tensorboard_log=str(out),
    )
    return model.learn(steps, callback=currl.TeacherCallback())


if __name__ == "__main__":
    print(f"Recent return: {np.mean([episode['r'] for episode in main().ep_info_buffer]):.0f}")
