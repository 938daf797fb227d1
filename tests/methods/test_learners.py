import pytest
from stable_baselines3.common.env_util import make_vec_env

from currl import CurrlError
from currl.methods.learners import make_learner


def build(name="currl-ppo", env=None, **settings):
    return make_learner(name, env or make_vec_env("CartPole-v1"), 0, {"normalize": "none", **settings})


@pytest.mark.parametrize(
    ("name", "given", "start"), [("currl-ppo", {"learning_rate": 0.1}, 0.1), ("a2c", {}, 7e-4)]
)
def test_the_learning_rate_moves_evenly_to_its_final_value(name, given, start):
    schedule = build(name, final_learning_rate=1e-4, **given).lr_schedule
    assert [schedule(left) for left in (1, 0.5, 0, -0.1)] == pytest.approx(
        [start, (start + 1e-4) / 2, 1e-4, 1e-4]
    )
    with pytest.raises(CurrlError, match="final_learning_rate"):
        build(name, final_learning_rate=-1)
