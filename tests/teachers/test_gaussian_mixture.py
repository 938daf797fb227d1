import numpy as np
import pytest
from scipy.stats import multivariate_normal

from currl.teachers.gaussian_mixture import VARIANCE_FLOOR, fit_mixture


def test_it_finds_separate_clusters_and_aic_prefers_their_number():
    rng = np.random.default_rng(0)
    slanted = 0.02 * rng.standard_normal((300, 3)) @ [[1, 1, 0], [0, 1, -1], [0, 0, 0.5]]
    clusters = [0.2 + slanted, 0.8 + 0.03 * rng.standard_normal((100, 3))]
    one, two, ten = (fit_mixture(np.concatenate(clusters), count, rng) for count in (1, 2, 10))
    assert two.aic < min(one.aic, ten.aic)
    for component, cluster in zip(np.argsort(-two.weights), clusters, strict=True):
        factor = two.factors[component]
        assert two.weights[component] == pytest.approx(len(cluster) / 400)
        assert two.means[component] == pytest.approx(cluster.mean(axis=0))
        assert factor @ factor.T == pytest.approx(np.cov(cluster.T, ddof=0) + VARIANCE_FLOOR * np.eye(3))


def test_aic_of_overlapping_components_is_that_of_scipys_densities():
    rng = np.random.default_rng(0)
    points = rng.random((250, 2))
    aic, weights, means, factors = fit_mixture(points, 4, rng)
    densities = [multivariate_normal(m, f @ f.T).pdf(points) for m, f in zip(means, factors, strict=True)]
    assert aic == pytest.approx(2 * (4 * 6 - 1) - 2 * np.log(weights @ densities).sum(), abs=0.1)


def test_more_components_than_distinct_points_stay_finite():
    mixture = fit_mixture(np.tile([[0.0, 1], [1, 0]], (20, 1)), 10, np.random.default_rng(0))
    assert all(np.isfinite(part).all() for part in mixture)
    assert sorted(mixture.weights)[-2:] == pytest.approx([0.5, 0.5])
