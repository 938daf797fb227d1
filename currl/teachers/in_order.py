"""Puts scores back in the order in which their tasks were handed out.

Side by side, short episodes end first. Where success ends an episode, the first hundred results of 256
environments are all successes, whatever the true rate. In hand-out order they are a fair sample.
"""

from currl.state import State, Stateful

MOST_HELD = 16_384


class InOrder(Stateful):
    """Holds a score until those of all earlier ids have come.

    Feedback may never come, so everything is let go once `patience` scores are held for each gap (a run of
    missing ids): too few are then missing to matter. A score that comes after that passes straight through.
    """

    state_fields = ("next_id", "gaps", "issued", "burst")

    def __init__(self) -> None:
        self.issued = 0  # by the teacher, at the last `add`
        self.burst = 1  # the most tasks handed out between two calls, which bounds the episodes under way
        self.restart(0)

    def restart(self, first_id: int) -> None:
        self.next_id = first_id
        self.held: dict[int, float | None] = {}
        self.gaps = 0

    def add(self, ids: list[int], scores: list[float | None], issued: int, patience: int) -> list[float]:
        """The scores that are now due. None fills the place of a task that does not count."""
        self.burst, self.issued = max(self.burst, issued - self.issued), issued
        held, due = self.held, []
        for task_id, score in zip(ids, scores, strict=True):
            if task_id == self.next_id:
                due.append(score)
                self.next_id += 1
                self.gaps -= self.next_id in held
                while self.next_id in held:
                    due.append(held.pop(self.next_id))
                    self.next_id += 1
            elif task_id < self.next_id or task_id in held or task_id >= issued:
                due.append(score)
            else:
                held[task_id] = score
                self.gaps += 1 - (task_id - 1 in held) - (task_id + 1 in held)
        if held and len(held) >= min(patience * min(self.gaps, self.burst), MOST_HELD):
            due += [held[task_id] for task_id in sorted(held)]
            self.restart(max(held) + 1)
        return [score for score in due if score is not None]

    def state_dict(self) -> State:
        return {**super().state_dict(), "ids": list(self.held), "scores": list(self.held.values())}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: state[name] for name in self.state_fields})
        self.held = dict(zip(state["ids"], state["scores"], strict=True))
