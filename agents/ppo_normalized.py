"""Stock PPO with `VecNormalize` and `EvalCallback`, on CartPoles of many lengths and motor strengths."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecNormalize

import currl

SPACE = currl.TaskSpace(length=currl.Float(0.1, 2), force_mag=currl.Float(2, 10))
TARGET = {"length": 2, "force_mag": 2}


def main(steps: int = 100_000, out: Path = Path("runs/ppo_normalized")) -> PPO:
    teacher = currl.make_teacher("auto", SPACE, seed=0, target=TARGET)
    # The teacher sits beneath the normaliser, so it is told raw returns.
    env = VecNormalize(currl.make_vec_env("CartPole-v1", teacher, n_envs=8, apply="attributes", seed=0))

    # Evaluation has an environment and a teacher of its own, so it cannot move the curriculum.
    examiner = currl.make_teacher("target", SPACE, seed=1, target=TARGET)
    eval_env = currl.make_vec_env("CartPole-v1", examiner, n_envs=4, apply="attributes", seed=100)
    evaluation = EvalCallback(
        VecNormalize(eval_env, training=False, norm_reward=False),
        n_eval_episodes=12,
        eval_freq=max(steps // env.num_envs // 4, 1),  # in vector steps
        deterministic=False,
        warn=False,
    )

    model = PPO(
        "MlpPolicy", env, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0, tensorboard_log=str(out)
    )
    model.learn(steps, callback=[currl.TeacherCallback(), evaluation])
    model.save(out / "model.zip")
    env.save(str(out / "normalizer.pkl"))  # the model is of no use without these statistics
    return model


if __name__ == "__main__":
    main()
