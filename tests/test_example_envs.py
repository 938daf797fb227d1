"""Every file in envs/ trains, and the examples are the environments that they claim to be."""

import json
import runpy
import tempfile
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

import currl
from currl.cli import main

ENVS = Path(__file__).parents[1] / "envs"
FILES = sorted(set(ENVS.glob("*.py")) - {ENVS / "atari.py"})  # which has a longer run of its own


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # PointMaze writes its model there


def load(name):
    return runpy.run_path(str(ENVS / name))


@pytest.mark.filterwarnings("error:.*may ignore")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_file_trains_when_run(path, tmp_path, monkeypatch):
    # A run is judged on at least 200 episodes, which an untrained learner plays to their time limit.
    sample = currl.Problem.evaluation_tasks
    monkeypatch.setattr(currl.Problem, "evaluation_tasks", lambda problem, n, rng: sample(problem, 2, rng))
    small = {"n_envs": 2, "n_steps": 32, "batch_size": 64}
    if path.name == "digits.py":  # a data set
        small = {"round_batches": 1}
    monkeypatch.setattr(currl, "train", partial(currl.train, out="run", steps=64, learner_options=small))
    runpy.run_path(str(path), run_name="__main__")
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    has_alice = path.name == "mountain_car.py"  # her steps count too
    assert (result["steps"] > 64 if has_alice else result["steps"] == 64) and np.isfinite(result["score"])


def test_atari_grows_a_column(tmp_path, monkeypatch):
    sample = currl.Problem.evaluation_tasks
    monkeypatch.setattr(currl.Problem, "evaluation_tasks", lambda problem, n, rng: sample(problem, 1, rng))
    monkeypatch.setattr("currl.experiments.mastery.Mastery.measure", lambda _: None)  # loads many emulators
    short = {
        "steps": 2048,
        "eval_every_steps": 4096,
        "env_kwargs": {"max_steps": 100},
        "teacher_options": {"progressive": {"promote_steps": 1200}},
        "learner_options": {"n_envs": 2, "n_epochs": 1, "batch_size": 64},
    }
    monkeypatch.setattr(currl, "train", partial(currl.train, out="run", **short))
    runpy.run_path(str(ENVS / "atari.py"), run_name="__main__")
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["steps"] == 2048 and -5 < result["score"] < 5
    network = PPO.load(tmp_path / "run" / "model.zip").policy.network
    assert network.shapes[1:] == [(12, 20, 20), (12, 9, 9), (12, 7, 7), (256,)]
    assert [len(column.adapters) for column in network.columns] == [0, 4]


def test_the_command_solves_frozen_lake(tmp_path):
    main(["train", str(ENVS / "frozen_lake.py"), "--until", "0.99", "--out", "run"])
    assert json.loads((tmp_path / "run" / "result.json").read_text())["solved_at"] < 100_000


@pytest.mark.parametrize("name", ["DoorKey", "FastDoorKey"])
def test_the_view_is_minigrids_own(name):
    example, rng = load("minigrid_doorkey.py"), np.random.default_rng(0)
    colours = {"empty": 0, "wall": 5, "key": 4, "goal": 1, "door": 4}
    cells = np.column_stack(
        [example["OBJECTS"], [colours[name] for name, _ in example["KINDS"]], example["STATES"]]
    )
    seen, successes = 0, 0
    for size, episodes in ((5, 30), (6, 10), (8, 10)):
        envs = example[name](size), gym.make(f"MiniGrid-DoorKey-{size}x{size}-v0")
        for seed in range(episodes):
            results = [env.reset(seed=seed) for env in envs]
            while True:
                (view, *outcome), (observation, *expected) = results
                one_hot = view.reshape(49, -1)
                assert (one_hot @ cells == observation["image"].reshape(49, 3)).all()
                assert outcome == expected
                seen |= one_hot.any(axis=0)
                if any(outcome[1:3]):
                    successes += outcome[1]
                    break
                action = rng.choice(7, p=[0.15, 0.15, 0.3, 0.15, 0.03, 0.2, 0.02])
                results = [env.step(action) for env in envs]
    assert seen.all() and successes > 5


@pytest.mark.parametrize("size", [5, 8])
def test_the_fast_view_is_the_plain_one_from_every_cell(size):
    example = load("minigrid_doorkey.py")
    env = example["FastDoorKey"](size)
    for seed, door in product(range(4), [(False, True), (False, False), (True, False)]):
        env.reset(seed=seed)
        env.door.is_open, env.door.is_locked = door
        for x, y, env.agent_dir in product(range(size), range(size), range(4)):
            if (cell := env.grid.get(x, y)) is None or cell.can_overlap():
                env.agent_pos = x, y
                assert (env.gen_obs() == example["DoorKey"].gen_obs(env)).all()


def test_point_mazes_path_is_open_and_places_the_goal():
    example = load("point_maze.py")
    env, path = example["PointMaze"](), example["PATH"]
    assert all(np.abs(np.subtract(here, there)).sum() == 1 for here, there in pairwise(path))
    for distance in range(1, len(path)):
        observation, _ = env.reset(seed=0, options={"task": {"distance": distance}})
        cells = [
            tuple(env.unwrapped.maze.cell_xy_to_rowcol(observation[key]))
            for key in ("achieved_goal", "desired_goal")
        ]
        assert cells == [path[0], path[distance]]
