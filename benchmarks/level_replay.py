"""PLR's bookkeeping at 100,000 levels, all of them seen, beside Syllabus's. Run it where both are installed.

    python benchmarks/level_replay.py

A rollout is 64 environments × 256 steps, with an episode ending every 50 steps on average.
"""

import statistics
import time

import numpy as np
import torch
from syllabus.curricula.plr.central_plr_wrapper import RolloutStorage
from syllabus.curricula.plr.task_sampler import TaskSampler

import currl
from currl.wrappers.learner_signals import HeldEpisodes

LEVELS, ENVS, STEPS = 100_000, 64, 256
rng = np.random.default_rng(0)
ends = rng.random((STEPS, ENVS)) < 1 / 50
levels = rng.integers(LEVELS, size=(STEPS + 1, ENVS))[
    np.vstack([np.zeros(ENVS, int), ends.cumsum(0)[:-1]]), np.arange(ENVS)
]
advantages, values = rng.normal(size=(2, STEPS, ENVS)).astype(np.float32)


def ours():
    space = currl.TaskSpace(seed=currl.Index(LEVELS))
    teacher = currl.make_teacher("plr", space, seed=0, capacity=LEVELS, temperature=0.1, staleness=0.1)
    teacher.tell(
        space.from_codes(np.arange(LEVELS)[:, None]), np.zeros(LEVELS), value_loss=rng.random(LEVELS)
    )
    held = HeldEpisodes(ENVS, ["value_loss"])
    endings = [
        (rows := np.flatnonzero(row), space.from_codes(levels[step, rows, None]))
        for step, row in enumerate(ends)
    ]

    def rollout():
        """What the wrapper does on each step, and the callback at the rollout's end."""
        for rows, tasks in endings:
            held.clock += 1
            if len(rows):
                held.hold(rows, tasks, np.zeros(len(rows)), {})
                held.restart(rows)
        table, scores, signals = held.release(advantages, values)
        teacher.tell(currl.Tasks(space, table), scores, **signals)

    return teacher.ask, rollout


def theirs():
    sampler = TaskSampler(
        list(range(LEVELS)), STEPS, num_actors=ENVS, replay_prob=1, temperature=0.1, staleness_coef=0.1
    )
    sampler.task_scores[:], sampler.unseen_task_weights[:] = rng.random(LEVELS), 0
    storage = RolloutStorage(STEPS, ENVS, requires_value_buffers=True)
    storage.tasks[..., 0], storage.masks[1:, :, 0] = torch.tensor(levels), torch.tensor(~ends)
    storage.value_preds[:-1, :, 0], storage.returns[:-1, :, 0] = (
        torch.tensor(values),
        torch.tensor(values + advantages),
    )

    def rollout():
        """Without storing the steps or estimating returns, which it does for itself and currl does not."""
        sampler.update_with_rollouts(storage)
        sampler.after_update()

    return sampler.sample, rollout


def seconds(function, budget=0.3):
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < budget:
        function()
        calls += 1
    return spent / calls


if __name__ == "__main__":
    for name, own, peer in zip(("a sample", "a rollout"), ours(), theirs(), strict=True):
        turns = [(seconds(own), seconds(peer)) for _ in range(5)]
        own_time, peer_time = (statistics.median(each) for each in zip(*turns, strict=True))
        times = f"currl {own_time * 1e3:.3g} ms, Syllabus {peer_time * 1e3:.3g} ms"
        print(f"{name}: {times}, {peer_time / own_time:.0f} times as much")
