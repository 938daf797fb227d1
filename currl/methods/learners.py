"""The learners that a run can name, and settings that suit a small environment."""

from __future__ import annotations

import inspect
import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from currl.errors import CurrlError, check_number, unknown
from currl.registry import Registry

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv

DEFAULT_LEARNER = "currl-ppo"
_NORMALIZE = ("none", "rewards", "all")
_LEAST_NATURE_SIDE = 36  # pixels; the network of SB3's CnnPolicy fails on a smaller picture
_OWN_OPTIONS = ("n_envs", "normalize", "shared_layers", "shared_convolutions", "final_learning_rate")


@dataclass(frozen=True)
class Learner:
    path: str  # "module:Class"
    defaults: dict[str, Any]
    hindsight: bool = False
    recurrent: bool = False


# Scaled rewards make one learning rate suit many environments, and an exported model does not depend on them.
_ON_POLICY = {"n_envs": 16, "normalize": "rewards"}
_PPO = _ON_POLICY | {
    "n_steps": 64,
    "batch_size": 256,
    "n_epochs": 8,
    "learning_rate": 1e-3,
    "ent_coef": 0.005,
}
_OFF_POLICY = {"n_envs": 4, "normalize": "none", "buffer_size": 200_000, "learning_starts": 1000}
_DQN = _OFF_POLICY | {
    "learning_rate": 1e-3,
    "batch_size": 128,
    "train_freq": 1,
    "target_update_interval": 1000,
}

_BUILT_IN = {
    DEFAULT_LEARNER: Learner("currl.agents:PPO", _PPO),
    "currl-lstm": Learner("currl.agents:PPO", _PPO | {"n_epochs": 4}, recurrent=True),
    "ppo": Learner("stable_baselines3:PPO", _PPO),
    "mix-match": Learner("currl.agents:MixMatch", _PPO),
    "a2c": Learner("stable_baselines3:A2C", _ON_POLICY),
    "recurrent-ppo": Learner("sb3_contrib:RecurrentPPO", _PPO | {"n_epochs": 4}, recurrent=True),
    "dqn": Learner("stable_baselines3:DQN", _DQN),
    "sac": Learner("stable_baselines3:SAC", _OFF_POLICY),
    "sac-her": Learner("stable_baselines3:SAC", _OFF_POLICY | {"learning_starts": 5000}, hindsight=True),
    "td3": Learner("stable_baselines3:TD3", _OFF_POLICY),
    "ddpg": Learner("stable_baselines3:DDPG", _OFF_POLICY),
}
LEARNERS: Registry[Learner] = Registry("learner", None, _BUILT_IN)


def make_learner(name: str, env: VecEnv, seed: int, settings: dict[str, Any]) -> BaseAlgorithm:
    """Build a learner on `env`, with the policy that its observations call for."""
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.utils import LinearSchedule

    learner_class = _learner_class(name)
    defaults = {key: each.default for key, each in inspect.signature(learner_class).parameters.items()}
    _check_settings(name, defaults, settings)
    options = {key: value for key, value in settings.items() if key != "n_envs"}
    options["policy_kwargs"] = dict(options.get("policy_kwargs") or {})  # SB3 writes to it
    env = _normalized(env, options.pop("normalize"), options.get("gamma", 0.99))
    if (end := options.pop("final_learning_rate", None)) is not None:
        start = check_number("learning_rate", options.get("learning_rate", defaults["learning_rate"]), 0)
        options["learning_rate"] = LinearSchedule(start, check_number("final_learning_rate", end, 0), 1.0)
    options["policy_kwargs"] = _shared_network(env.observation_space, options) | options["policy_kwargs"]
    if LEARNERS[name].hindsight:
        if "achieved_goal" not in getattr(env.observation_space, "spaces", ()):
            raise CurrlError(f"{name} needs observations with 'achieved_goal' and 'desired_goal'. Use sac.")
        options["replay_buffer_class"] = HerReplayBuffer
    policy = _policy_name(env.observation_space, LEARNERS[name].recurrent)
    try:
        return learner_class(**{"policy": policy, "device": "cpu", **options}, env=env, seed=seed)
    except (AssertionError, NotImplementedError, TypeError, ValueError) as error:  # SB3 checks by assertion
        raise CurrlError(f"{name} cannot be built: {error}. Change its options, or the learner.") from error


def _shared_network(space: spaces.Space, options: dict[str, Any]) -> dict[str, Any]:
    """The `policy_kwargs` of one network for policy and value, if called for. Takes its options out."""
    from stable_baselines3.common.preprocessing import is_image_space

    from currl.agents import SharedCnn, SharedMlp

    given = {
        name: value for name in ("layers", "convolutions") if (value := options.pop(f"shared_{name}", None))
    }
    chooses_own = "policy" in options or any(key.startswith("features_") for key in options["policy_kwargs"])
    is_small = is_image_space(space) and sorted(space.shape or ())[1] < _LEAST_NATURE_SIDE
    if not given:
        return {"features_extractor_class": SharedCnn} if is_small and not chooses_own else {}
    extractor = SharedCnn if "convolutions" in given else SharedMlp
    return {"features_extractor_class": extractor, "features_extractor_kwargs": given, "net_arch": []}


def _check_settings(name: str, defaults: dict[str, Any], settings: dict[str, Any]) -> None:
    known = {*defaults, *_OWN_OPTIONS} - {"env", "seed", "tensorboard_log", "_init_setup_model"}
    for option, value in settings.items():
        if option not in known:
            raise unknown(f"{name} option", option, known)
        # SB3 stores most numbers unchecked, and fails on them only once it trains.
        if (
            isinstance(defaults.get(option), int | float)
            and isinstance(value, str)
            and not value.startswith("auto")
        ):
            raise CurrlError(f"The {name} option {option} must be a number, not {value!r}.")


def _learner_class(name: str) -> Any:
    try:
        return pkgutil.resolve_name(LEARNERS[name].path)
    except ModuleNotFoundError as error:
        raise CurrlError(
            f"{name} needs {error.name}. Install it with: pip install 'currl[contrib]'"
        ) from None


def _normalized(env: VecEnv, what: str, gamma: float) -> VecEnv:
    from stable_baselines3.common.vec_env import VecNormalize

    if what not in _NORMALIZE:
        raise unknown("normalize setting", what, _NORMALIZE)
    return env if what == "none" else VecNormalize(env, norm_obs=what == "all", gamma=gamma)


def _policy_name(space: spaces.Space, recurrent: bool) -> str:
    from stable_baselines3.common.preprocessing import is_image_space

    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    return f"{kind}{'Lstm' if recurrent else ''}Policy"
