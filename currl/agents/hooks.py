"""Which of a run's callbacks need to hear of every step."""

from collections.abc import Iterator

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback


class StepHooks:
    """The steps of one rollout, as its callbacks hear of them.

    A callback with `watches_steps = False` hears of the first step only, which lets it stop the run.
    """

    def __init__(self, callback: BaseCallback) -> None:
        self._root = callback
        members = list(_members(callback))
        self.watchers = [each for each in members if _watches_steps(each)]
        self._others = [each for each in members if not _watches_steps(each)]
        self.catch_up(0)

    def on_step(self, step: int, variables: dict) -> bool:
        """Whether to go on."""
        callbacks = self.watchers if step else [self._root]
        for callback in callbacks:
            callback.update_locals(variables)
        return all([callback.on_step() for callback in callbacks])  # noqa: C419 - each hears the last step

    def catch_up(self, missed_steps: int) -> None:
        """Set the other callbacks' counters to what hearing every step would have made them."""
        for callback in self._others:
            callback.n_calls += missed_steps
            callback.num_timesteps = callback.model.num_timesteps


def _members(callback: BaseCallback) -> Iterator[BaseCallback]:
    yield callback
    if type(callback) is CallbackList:
        for member in callback.callbacks:
            yield from _members(member)


def _watches_steps(callback: BaseCallback) -> bool:
    if type(callback) is CallbackList:
        return False
    if type(callback) is ConvertCallback:
        return callback.callback is not None
    # The nearest word counts, so a subclass that adds stepping to a quiet callback is heard.
    owners = map(vars, (callback, *type(callback).__mro__))
    nearest = next(each for each in owners if each.keys() & {"watches_steps", "on_step", "_on_step"})
    return "watches_steps" not in nearest or bool(callback.watches_steps)  # type: ignore[attr-defined]
