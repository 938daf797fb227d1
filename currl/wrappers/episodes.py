"""From the episodes that receivers report to the teacher's feedback."""

from collections.abc import Sequence
from typing import Any

from currl.batched import stack_observations
from currl.wrappers.feed import TaskFeed
from currl.wrappers.receiver import Episode
from currl.wrappers.scoring import read_info


def finish_episodes(feed: TaskFeed, rows: Sequence[int], episodes: Sequence[Episode]) -> list[dict[str, Any]]:
    """Score the episodes that `rows` ended and move those rows on. Returns the tasks that were played."""
    table = feed.playing.table
    played = [feed.space.plain(table[row].tolist()) for row in rows]
    try:
        scores = [
            feed.scorer(episode.last_info(task), episode.raw_return)
            for episode, task in zip(episodes, played, strict=True)
        ]
        signals = {name: [_signal(episode, name) for episode in episodes] for name in feed.wrapper_needs}
        feed.finish(rows, scores, signals)
        feed.advance(rows)
    except Exception:
        feed.lose_track()
        raise
    return played


def _signal(episode: Episode, name: str) -> Any:
    if name == "length":
        return episode.length
    if name == "return":
        return episode.raw_return
    if name == "trajectory" and episode.trajectory is not None:
        return stack_observations(episode.trajectory)
    return read_info(episode.info, name, "signal that the teacher needs")
