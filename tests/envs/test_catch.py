import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import currl
from currl.envs.catch import LEFT, PADDLE, RIGHT, SIZE, SLANT, STAY, VARIANTS, BatchedCatch, X

N = 2000


def started(variant, space=None):
    batch = BatchedCatch(N)
    batch.seed(0)
    batch.reset(np.arange(N), (space or batch.task_space).tasks([{"variant": variant}] * N))
    return batch


def test_it_is_a_gymnasium_environment():
    check_env(gymnasium.make("currl/Catch-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_ball_can_be_caught(variant):
    batch = started(variant)
    unfolded = np.abs(batch.states[:, X] + (SIZE - 2) * batch.states[:, SLANT])
    landing = np.minimum(unfolded, 2 * (SIZE - 1) - unfolded)
    left, right = (RIGHT, LEFT) if variant == "flipped-controls" else (LEFT, RIGHT)
    for step in range(SIZE - 2):
        offsets = landing - batch.states[:, PADDLE]
        rewards, ended, _ = batch.step(np.select([offsets < 0, offsets > 1], [left, right], STAY))
        assert (rewards == ended).all() and (ended == (step == SIZE - 3)).all()
    assert batch.info(np.arange(N))["is_success"].all()


def test_the_variants_change_only_the_picture():
    pictures = {variant: started(variant).observations for variant in VARIANTS}
    plain = pictures["plain"]
    assert (pictures["flipped-controls"] == plain).all()
    assert (pictures["h-flip"] == plain[..., ::-1]).all() and (
        pictures["v-flip"] == plain[..., ::-1, :]
    ).all()
    assert (pictures["noisy"] == plain)[plain > 0].all() and (pictures["noisy"] > 0).all()
    assert (pictures["recoloured"] != plain)[plain != 0.5].all()
    own_space = currl.TaskSpace(variant=currl.Choice(["v-flip", "plain"]))
    assert (started("v-flip", own_space).observations == pictures["v-flip"]).all()


def test_bad_input_is_refused():
    with pytest.raises(currl.CurrlError, match="between 0 and 2"):
        started("plain").step(np.full(N, 3))
    with pytest.raises(currl.CurrlError, match="upside"):
        started("upside", currl.TaskSpace(variant=currl.Choice(["upside"])))
