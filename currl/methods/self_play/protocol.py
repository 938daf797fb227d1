"""The three methods that self-play needs of an outside environment, and their trial before training."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from currl.errors import CurrlError
from currl.tasks import Tasks
from currl.wrappers.apply import layers
from currl.wrappers.receiver import TaskReceiver

MAX_OBSERVATION_NUMBERS = 10_000
_TRIAL_STEPS = 6
PROTOCOL = {
    "get_state": "get_state(self), which returns all that decides the future as one array of numbers",
    "set_state": "set_state(self, state), which restores such an array and returns the observation",
    "same_state": "same_state(self, state, goal), which says whether two such arrays are close enough",
}


def state_methods(env: TaskReceiver) -> dict[str, Callable[..., Any]]:
    stack = list(layers(env))
    found = {
        name: getattr(layer, name) for layer in reversed(stack) for name in PROTOCOL if hasattr(layer, name)
    }
    if missing := [text for name, text in PROTOCOL.items() if name not in found]:
        raise CurrlError(
            f"Self-play must save, restore and compare the states of {type(env.unwrapped).__name__}. "
            f"Add to it, or to a wrapper around it: {'; '.join(missing)}. See envs/mountain_car.py."
        )
    return found


def checked_state(env: TaskReceiver, tasks: Tasks) -> np.ndarray:
    """One state, after saving those of a short random walk and restoring each in another episode."""
    space = env.observation_space
    if not space.is_np_flattenable or spaces.flatdim(space) > MAX_OBSERVATION_NUMBERS:
        raise CurrlError(
            f"Self-play flattens observations into at most {MAX_OBSERVATION_NUMBERS:,} numbers, which "
            f"{space} does not fit. Reduce them in an observation wrapper."
        )
    env.receive(tasks.table[0])
    env.action_space.seed(0)
    env.reset(seed=0)
    saved = []
    for _ in range(_TRIAL_STEPS):
        seen, _, terminated, truncated, _ = env.step(env.action_space.sample())
        state = state_methods(env)["get_state"]()
        if not isinstance(state, np.ndarray | np.number | Real) or np.asarray(state).dtype.kind not in "fiub":
            raise CurrlError(f"get_state must return one NumPy array of numbers, not {state!r:.80}.")
        saved.append((np.array(state), np.array(spaces.flatten(space, seen))))
        if terminated or truncated:
            break
    for state, seen in saved:
        env.reset(seed=1)
        _check_restoring(env, state, seen)
    return state


def _check_restoring(env: TaskReceiver, state: np.ndarray, seen: np.ndarray) -> None:
    methods = state_methods(env)
    restored = methods["set_state"](state.copy())
    if restored is None:
        raise CurrlError("set_state returned nothing. It must return the restored state's observation.")
    flat: Any = spaces.flatten(env.observation_space, restored)
    if flat.shape != seen.shape or not np.allclose(flat, seen, atol=1e-5):
        raise CurrlError(
            f"After set_state(get_state()) the observation is {flat}, but it was {seen}. Save all that is "
            "observed, and put set_state outside any wrapper that changes observations."
        )
    if not methods["same_state"](methods["get_state"](), state):
        raise CurrlError("After set_state(state), same_state(get_state(), state) is false. It must be true.")
