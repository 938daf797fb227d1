"""Stock DQN on small key-door-light grids. An off-policy learner plugs in just as PPO does."""

from pathlib import Path

from stable_baselines3 import DQN

import currl

SPACE = currl.TaskSpace(size=currl.Int(5, 10), door=currl.Choice([False, True]))


def main(steps: int = 200_000, out: Path = Path("runs/dqn")) -> DQN:
    teacher = currl.make_teacher("auto", SPACE, seed=0)
    env = currl.make_vec_env("currl/KeyDoorLight-v0", teacher, n_envs=8, env_kwargs={"dark": False}, seed=0)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=1e-3,
        buffer_size=100_000,
        batch_size=128,
        gamma=0.9,
        target_update_interval=1000,
        exploration_fraction=0.3,
        seed=0,
        tensorboard_log=str(out),
    )
    return model.learn(steps, callback=currl.TeacherCallback(), log_interval=100)


if __name__ == "__main__":
    print(f"Recent success rate: {sum(recent := main().ep_success_buffer) / len(recent):.2f}")
