"""The reverse curriculum in a run: its walks count as steps, and a goal problem gains starts for it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from currl.methods.method import ExtraStepsMethod

if TYPE_CHECKING:
    from currl.methods.problem import Problem


class ReverseMethod(ExtraStepsMethod):
    """Trains on `problem.with_starts()` where there is one, and is scored on the problem itself."""

    def __init__(self, problem: Problem, seed: int, **options: Any) -> None:
        super().__init__(
            problem.with_starts() if hasattr(problem, "with_starts") else problem, seed, **options
        )
        self.problem = problem
