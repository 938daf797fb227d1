"""The maze's views, rewards and endings against the `jaxued` package's, step by step, and both speeds.

    python benchmarks/maze_against_jaxued.py --jax-python PEERS/bin/python

That interpreter needs jaxued, with its jax, flax and gymnax.
"""

import argparse
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

LEVELS, STEPS = 1024, 250


def play_jaxued(folder: Path) -> None:
    import jax
    from jaxued.environments import Maze
    from jaxued.environments.maze import Level

    with np.load(folder / "input.npz") as given:
        levels, actions = given["levels"], given["actions"]
    env, key = Maze(normalize_obs=True), jax.random.PRNGKey(0)

    def play(cells, moves, keep):
        def place(found):
            return jax.numpy.array(divmod(found.argmax(), 13)[::-1], "uint32")

        level = Level(
            cells == 1, place(cells == 2), place(cells >= 3), (cells.max() - 3).astype("uint8"), 13, 13
        )

        def step(state, action):
            seen, state, reward, done, _ = env.step(key, state, action, env.default_params)
            return state, (seen.image, seen.agent_dir, reward, done) if keep else seen.image.sum() + reward

        return jax.lax.scan(step, env.reset_to_level(key, level, env.default_params)[1], moves)[1]

    play_all = jax.jit(jax.vmap(play, (0, 1, None), 1), static_argnums=2)
    # Whether keeping its results or summing them is quicker depends on what XLA fuses.
    seconds = min(
        fastest(lambda keep=keep: jax.block_until_ready(play_all(levels, actions, keep)))
        for keep in (False, True)
    )
    np.savez(folder / "output.npz", *play_all(levels, actions, True), seconds)


def fastest(function) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=4, number=1))


def play_currl(levels: np.ndarray, actions: np.ndarray, keep: bool) -> list[np.ndarray]:
    from currl.envs.maze import BatchedMaze

    env, results = BatchedMaze(len(levels)), []
    env.reset(np.arange(len(levels)), env.task_space.from_codes(levels.reshape(len(levels), -1)))
    for row in actions:
        rewards, ended, _ = env.step(row)
        if keep:
            results.append(
                (env.observations["image"].copy(), env.observations["heading"].copy(), rewards, ended)
            )
    return [np.array(each) for each in zip(*results, strict=True)]


def compare(python: str, folder: Path) -> None:
    from currl.envs.maze_levels import random_levels, validation_levels

    rng = np.random.default_rng(0)
    levels = np.concatenate([random_levels(LEVELS - 128, rng), validation_levels(128, rng)])
    actions = rng.choice(7, (STEPS, LEVELS), p=[0.15, 0.15, 0.5, 0.05, 0.05, 0.05, 0.05])
    np.savez(folder / "input.npz", levels=levels, actions=actions)
    subprocess.run([python, __file__, "--serve", str(folder)], check=True)
    with np.load(folder / "output.npz") as archive:
        *theirs, their_seconds = archive.values()

    ours, seconds = play_currl(levels, actions, True), fastest(lambda: play_currl(levels, actions, False))
    running = theirs[3].cumsum(axis=0) - theirs[3] == 0  # up to and including each episode's last step
    for name, own, peer in zip(("views", "headings", "rewards", "endings"), ours, theirs, strict=True):
        np.testing.assert_allclose(own[running], peer[running], atol=1e-6, err_msg=name)
    solved = (theirs[2] * running).any(axis=0).sum()
    print(f"{running.sum():,} steps agree, on {LEVELS:,} levels, of which {solved} were solved.")
    print(f"Steps/s: currl {actions.size / seconds:,.0f}, jaxued {actions.size / their_seconds:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    role = parser.add_mutually_exclusive_group(required=True)
    role.add_argument("--jax-python")
    role.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        play_jaxued(arguments.serve)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.jax_python, Path(scratch))
