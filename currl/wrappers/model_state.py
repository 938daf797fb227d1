"""All that decides an SB3 learner's future, as arrays and plain values."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from currl.errors import CurrlError
from currl.state import State
from currl.wrappers.callback import find_teacher_wrapper
from currl.wrappers.global_randomness import global_random_state, set_global_random_state
from currl.wrappers.model_policy import reset_training_env

_PROGRESS = (
    *("num_timesteps", "_total_timesteps", "_current_progress_remaining", "_n_updates", "_episode_num"),
    *("_n_calls", "exploration_rate", "_last_obs", "_last_original_obs", "_last_episode_starts"),
    "_last_memory",
)
_EPISODE_QUEUES = ("ep_info_buffer", "ep_success_buffer")
# What changes in VecNormalize, VecFrameStack and VecMonitor, and in the objects that they hold.
_WRAPPER_FIELDS = (
    *("obs_rms", "ret_rms", "returns", "old_obs", "old_reward", "mean", "var", "count"),
    *("stacked_obs", "sub_stacked_observations", "episode_returns", "episode_lengths", "episode_count"),
)


def model_state(model: Any) -> State:
    """Save it at once: to spare memory, it shares the learner's tensors and replay buffer."""
    wrapper = find_teacher_wrapper(model.env)
    return {
        **learner_state(model),
        "vec_wrappers": [_wrapper_state(layer) for layer in _vec_wrappers(model.env)],
        "environment": None if wrapper is None else wrapper.state_dict(),
        "random": random_state(model),
    }


def load_model_state(model: Any, state: State) -> None:
    """Environments that could not save their running episodes start those tasks again."""
    wrapper, layers = find_teacher_wrapper(model.env), list(_vec_wrappers(model.env))
    saved = (len(state["vec_wrappers"]), state["environment"] is None, state["n_envs"])
    if saved != (len(layers), wrapper is None, model.n_envs):
        raise CurrlError(
            f"The checkpoint is of {state['n_envs']} environments under {saved[0]} vector wrappers, with"
            f"{'out' if saved[1] else ''} a teacher. Build the environment as it was built then."
        )
    _check_fits(model, state)
    if wrapper is not None:
        wrapper.load_state_dict(state["environment"])
    load_learner_state(model, state)
    for layer, layer_state in zip(layers, state["vec_wrappers"], strict=True):
        _load_wrapper_state(layer, layer_state)
    if model._last_obs is not None and getattr(wrapper, "needs_reset", True):
        _start_new_episodes(model)
    load_random_state(model, state["random"])


def learner_state(model: Any) -> State:
    """The model's own part, without its environment and the global generators."""
    return {
        "class": type(model).__name__,
        "n_envs": model.n_envs,
        "parameters": model.get_parameters(),
        "variables": {name: getattr(model, name) for name in model._get_torch_save_params()[1]},
        "progress": {name: getattr(model, name) for name in _PROGRESS if hasattr(model, name)},
        "episodes": {name: list(getattr(model, name) or ()) for name in _EPISODE_QUEUES},
        "memory": getattr(model, "_last_lstm_states", None),
        "replay": _replay_state(getattr(model, "replay_buffer", None)),
        "players": {number: learner_state(each) for number, each in getattr(model, "players", {}).items()},
    }


def load_learner_state(model: Any, state: State) -> None:
    model.set_parameters(state["parameters"], exact_match=True, device=model.device)
    for name, tensor in state["variables"].items():
        if tensor is not None:
            getattr(model, name).data.copy_(tensor)  # in place: an optimiser holds it
    vars(model).update(state["progress"])
    for name, episodes in state["episodes"].items():
        setattr(model, name, deque(episodes, model._stats_window_size))
    if state["memory"] is not None:
        halves = (tuple(tensor.to(model.device) for tensor in half) for half in state["memory"])
        model._last_lstm_states = type(model._last_lstm_states)(*halves)
    for name, saved in state["replay"].items():
        _fill(model.replay_buffer, name, saved)
    for number, player in state["players"].items():
        load_learner_state(model.players[number], player)


def random_state(model: Any) -> State:
    """The generators, and the noise that was last drawn from them."""
    distribution = _noise_distribution(model)
    return {
        "global": global_random_state(),
        "actions": model.action_space.np_random.bit_generator.state,
        "action_noise": [getattr(noise, "noise_prev", None) for noise in _action_noises(model)],
        "sde": distribution and [distribution.exploration_mat, distribution.exploration_matrices],
    }


def load_random_state(model: Any, state: State) -> None:
    set_global_random_state(state["global"])
    model.action_space.np_random.bit_generator.state = state["actions"]
    for noise, previous in zip(_action_noises(model), state["action_noise"], strict=False):
        noise.noise_prev = previous
    if distribution := _noise_distribution(model):
        matrices = [matrix.to(model.device) for matrix in state["sde"]]
        distribution.exploration_mat, distribution.exploration_matrices = matrices


def _check_fits(model: Any, state: State) -> None:
    def shapes(tensors: State) -> dict[str, tuple]:
        return {name: tuple(tensor.shape) for name, tensor in tensors.items()}

    weights, policy = state["parameters"]["policy"], model.policy
    policy = policy.blank(weights) if hasattr(policy, "blank") else policy  # one that grows as it loads
    saved, own = shapes(weights), shapes(policy.state_dict())
    if state["class"] != type(model).__name__ or saved != own:
        differing = sorted(name for name in saved | own if saved.get(name) != own.get(name))
        raise CurrlError(
            f"The checkpoint holds a {state['class']}, and this {type(model).__name__} differs from it in "
            f"{differing[:3] or 'kind'}. Build the model as it was built then."
        )
    if state["replay"].get("buffer_size") != getattr(
        getattr(model, "replay_buffer", None), "buffer_size", None
    ):
        raise CurrlError("The checkpoint's replay buffer has another size. Keep buffer_size as it was.")


def _start_new_episodes(model: Any) -> None:
    reset_training_env(model)
    buffer = getattr(model, "replay_buffer", None)
    if buffer is None or not buffer.size():
        return
    # The stored episodes that were cut off end in a time-out, so that none runs on into the next.
    cut_off = buffer.dones[buffer.pos - 1] == 0
    buffer.dones[buffer.pos - 1, cut_off] = 1
    buffer.timeouts[buffer.pos - 1, cut_off] = buffer.handle_timeout_termination
    if isinstance(buffer, HerReplayBuffer):
        for row in np.flatnonzero(cut_off).tolist():
            buffer._compute_episode_length(row)


def _replay_state(buffer: Any) -> State:
    if buffer is None:
        return {}
    rows = buffer.buffer_size if buffer.full else buffer.pos + 1  # one more may hold a next observation

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        return value[:rows] if value.shape[:2] == (buffer.buffer_size, buffer.n_envs) else value

    stores = {
        name: filled(value)
        for name, value in vars(buffer).items()
        if (isinstance(value, np.ndarray) or name in ("observations", "next_observations"))
        and (name != "infos" or buffer.copy_info_dict)
    }
    return {**stores, "pos": buffer.pos, "full": buffer.full, "buffer_size": buffer.buffer_size}


def _fill(buffer: Any, name: str, saved: Any) -> None:
    if isinstance(saved, dict):
        for key, array in saved.items():
            getattr(buffer, name)[key][: len(array)] = array
    elif isinstance(saved, np.ndarray):
        getattr(buffer, name)[: len(saved)] = saved
    else:
        setattr(buffer, name, saved)


def _vec_wrappers(env: Any) -> Iterator[VecEnvWrapper]:
    while isinstance(env, VecEnvWrapper):
        yield env
        env = env.venv


def _wrapper_state(part: Any) -> Any:
    if hasattr(type(part), "state_dict"):  # asked of the class: a wrapper forwards what it lacks
        return part.state_dict()
    if isinstance(part, VecEnvWrapper | RunningMeanStd | StackedObservations):
        return {name: _wrapper_state(vars(part)[name]) for name in _WRAPPER_FIELDS if name in vars(part)}
    return {key: _wrapper_state(each) for key, each in part.items()} if isinstance(part, dict) else part


def _load_wrapper_state(part: Any, saved: Any) -> Any:
    if hasattr(type(part), "load_state_dict"):
        part.load_state_dict(saved)
    elif isinstance(part, VecEnvWrapper | RunningMeanStd | StackedObservations | dict):
        fields = part if isinstance(part, dict) else vars(part)
        for name, value in saved.items():
            fields[name] = _load_wrapper_state(fields.get(name), value)
    else:
        return saved
    return part


def _action_noises(model: Any) -> list[Any]:
    noise = model.action_noise
    return [] if noise is None else noise.noises if isinstance(noise, VectorizedActionNoise) else [noise]


def _noise_distribution(model: Any) -> Any:
    return getattr(model.policy, "actor", model.policy).action_dist if model.use_sde else None
