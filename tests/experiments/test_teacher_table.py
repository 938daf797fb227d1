"""The arithmetic of `currl reproduce teachers`, by hand."""

import pytest

from currl.experiments.reproductions._races import BEST, entrants
from currl.experiments.reproductions.teachers import Table, claims

LIMITS = {"cartpole": 800, "frozen-lake": 800, "chain": 800}


def table(auto_on_cartpole):
    arrivals = {
        "cartpole": {"uniform": [100, 100], "auto": auto_on_cartpole},
        "frozen-lake": {"uniform": [None, 400], "auto": [50, 25], "staged": [20, 20]},
        "chain": {"uniform": [300, 300], "auto": [200, 200], "staged": [None, None]},
    }
    return Table(arrivals, LIMITS)


def test_a_gain_is_a_geometric_mean_with_unsolved_runs_at_their_limit():
    results = table([100, 100])
    assert results.gain("auto", ["frozen-lake"]) == pytest.approx([16, 16, 16])
    assert results.gain("auto", ["cartpole", "frozen-lake"])[0] == pytest.approx(4)
    assert results.gain("auto", ["chain"], over="staged")[0] == pytest.approx(4)


def test_each_claim_follows_its_own_figures():
    # Real gain, simulated gain, never far behind, best on the real problems, best on the students.
    assert [claim.holds for claim in claims(table([100, 100]))] == [True, False, True, False, True]
    assert not claims(table([130, 131]))[2].holds


def test_only_teachers_that_apply_are_entered():
    assert {"alp-gmm", "sfl", BEST} <= set(entrants("irrelevant"))
    assert not {"plr", "target", "learnability"} & set(entrants("irrelevant"))
    assert {"plr", "target", "learnability"} <= set(entrants("key-door-light"))
