"""How an episode becomes a score."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from currl.batched import Info
from currl.errors import CurrlError, unknown
from currl.state import Stateful

ScoreSpec = str | Callable[[Info], Any] | None


class Scorer(Stateful):
    """`score` is an info key, "return", a function of an episode's last info, or None for the default.

    The default is `info["is_success"]` where the environment reports it, else the raw return. A function
    finds the task in `info["task"]`, and the raw return and length in `info["episode"]["r"]` and `["l"]`.
    """

    state_fields = ("saw_success", "used_returns")

    def __init__(self, score: ScoreSpec = None) -> None:
        if not (score is None or isinstance(score, str) or callable(score)):
            raise CurrlError(f"score must be an info key or a function of the last info, not {score!r}.")
        self.score = score
        self.saw_success = False
        self.used_returns = False  # whether the default has passed on a return that no failure flag equals

    def __call__(self, info: Info, raw_return: Any) -> Any:
        """The score of one episode. For a key or the default, columns of many episodes do as well."""
        if callable(self.score):
            return self.score(info)
        if self.score == "return":
            return raw_return
        if self.score is not None:
            return read_info(info, self.score, "score")
        if "is_success" in info:
            if self.used_returns:
                raise CurrlError(
                    "This environment reports 'is_success' in some episodes only, so the default score would "
                    "mix flags with returns. Pass score='return', or "
                    "score=lambda info: info.get('is_success', False)."
                )
            self.saw_success = True
            return info["is_success"]
        if self.saw_success:
            return 0.0
        self.used_returns = self.used_returns or bool(np.any(raw_return))
        return raw_return


def read_info(info: Mapping[str, Any], key: str, purpose: str) -> Any:
    if key not in info:
        raise CurrlError(
            f"The {purpose} is not in the episode's last info. {unknown('key', key, [*info, 'return'])}"
        )
    return info[key]
