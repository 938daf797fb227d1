"""From the episodes that receivers report to the teacher's feedback."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from currl.wrappers.feed import TaskFeed
from currl.wrappers.receiver import Episode
from currl.wrappers.scoring import read_info


def finish_episodes(feed: TaskFeed, rows: Sequence[int], episodes: Sequence[Episode]) -> list[dict[str, Any]]:
    """Score the episodes that `rows` ended and move those rows on. Returns the tasks that were played."""
    table = feed.playing.table
    played, scores = [], []
    for row, episode in zip(rows, episodes, strict=True):
        episode.info["task"] = task = feed.space.plain(table[row].tolist())
        episode.info["episode"] = {"r": episode.raw_return, "l": episode.length}
        played.append(task)
        scores.append(feed.scorer(episode.info, episode.raw_return))
    feed.finish(
        rows, scores, {name: [_signal(each, name) for each in episodes] for name in feed.wrapper_needs}
    )
    feed.advance(rows)
    return played


def stack_observations(observations: Sequence[Any]) -> Any:
    """A trajectory: (length + 1, ...) observations, or a dict of such arrays."""
    if isinstance(observations[0], dict):
        return {key: np.stack([each[key] for each in observations]) for key in observations[0]}
    return np.stack(observations)


def _signal(episode: Episode, name: str) -> Any:
    if name == "length":
        return episode.length
    if name == "return":
        return episode.raw_return
    if name == "trajectory" and episode.trajectory is not None:
        return stack_observations(episode.trajectory)
    return read_info(episode.info, name, "signal that the teacher needs")
