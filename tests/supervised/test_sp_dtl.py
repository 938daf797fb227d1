import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from currl import CurrlError
from currl.experiments.reproductions._task_sets import small_digits
from currl.supervised import MTLSTWSVM, SPDTL, SPKC, MultiTaskCentroids, MultiTaskSVC, PrintedObjective
from currl.supervised.multitask import tuned

C, COUPLING = 0.7, 2.0
EXACT = {"C": C, "coupling": COUPLING, "bias": 0, "tol": 1e-7}


def related_tasks(seed, rows=24, width=3, tasks=2, flipped=0.0, gap=0.5):
    """Two Gaussian classes a task, apart along a shared direction and one of the task's own."""
    rng = np.random.default_rng(seed)
    task, y = np.arange(rows) // 2 % tasks, np.arange(rows) % 2 * 2 - 1
    directions = 1 + np.random.default_rng(0).normal(size=(tasks, width)) / 2
    x = rng.normal(size=(rows, width)) + gap * y[:, None] * directions[task]
    return x, np.where(rng.random(rows) < flipped, -y, y), task


def generic_minimum(objective, size, **limits):
    result = minimize(
        objective, np.zeros(size), method="SLSQP", options={"ftol": 1e-13, "maxiter": 500}, **limits
    )
    return result.x


def primal_decisions(x, y, task, hinge_weights, margin_rewards):
    def decisions(unknowns):  # w₀, v₁, v₂, then a slack for each row
        return (x * (unknowns[:3] + unknowns[3:9].reshape(2, 3)[task])).sum(axis=1)

    def objective(unknowns):
        penalty = unknowns[:3] @ unknowns[:3] / 2 + COUPLING * unknowns[3:9] @ unknowns[3:9] / 2
        return penalty + C * hinge_weights @ unknowns[9:] - margin_rewards @ (y * decisions(unknowns))

    margins = {"type": "ineq", "fun": lambda unknowns: y * decisions(unknowns) - 1 + unknowns[9:]}
    bounds = [(None, None)] * 9 + [(0, None)] * len(y)
    return decisions(generic_minimum(objective, len(bounds), bounds=bounds, constraints=margins))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"soft": True}, {"mu": 1.0, "floor": 0.5}])
def test_the_model_matches_a_generic_solver_on_the_primal_and_the_dual(seed, options):
    x, y, task = related_tasks(seed, flipped=0.2)
    model = SPDTL(stop=0.8, **EXACT, **options).fit(x, y, task)
    assert 0 < np.count_nonzero(model.weights_) < len(y)
    decisions = model.decision_function(x, task)
    assert decisions == pytest.approx(primal_decisions(x, y, task, model.weights_, np.zeros(24)), abs=1e-4)
    kernel = (1 + (task[:, None] == task) / COUPLING) * (x @ x.T)
    bounds = [(0, C * weight) for weight in model.weights_]
    alphas = generic_minimum(lambda a: (a * y) @ kernel @ (a * y) / 2 - a.sum(), 24, bounds=bounds)
    assert decisions == pytest.approx(kernel @ (alphas * y), abs=1e-4)


def test_the_kernel_model_matches_a_generic_solver_on_its_dual():
    x, y, task = related_tasks(0, flipped=0.2)
    model = SPDTL(stop=0.8, kernel="rbf", gamma=0.3, **EXACT).fit(x, y, task)
    kernel = (1 + (task[:, None] == task) / COUPLING) * rbf_kernel(x, gamma=0.3)
    alphas = generic_minimum(
        lambda a: (a * y) @ kernel @ (a * y) / 2 - a.sum(),
        24,
        bounds=[(0, C * weight) for weight in model.weights_],
        constraints={"type": "eq", "fun": lambda a: a @ y},
    )
    unbiased = kernel @ (alphas * y)
    bias = (y - unbiased)[(alphas > 1e-3) & (alphas < C - 1e-3)].mean()
    assert model.decision_function(x, task) == pytest.approx(unbiased + bias, abs=1e-4)


def test_the_printed_objective_matches_a_generic_solver_on_its_primal():
    x, y, task = related_tasks(0, flipped=0.2)
    model = PrintedObjective(stop=0.8, **EXACT).fit(x, y, task)
    expected = primal_decisions(x, y, task, np.ones(24), model.weights_)
    assert model.decision_function(x, task) == pytest.approx(expected, abs=1e-3)


def test_the_twin_planes_minimise_their_objective():
    x, y, task = related_tasks(0)
    rows = np.column_stack([x, np.ones(24)])

    def offsets(sign):
        def parts(u):
            return rows @ u[:4], (rows * u[4:].reshape(2, 4)[task]).sum(axis=1)

        def objective(u):
            (shared, own), near = parts(u), y == sign
            close = np.sum(shared[near] ** 2) + 3 / 2 * np.sum(own[near] ** 2)
            return (close + 0.5 * np.sum((shared + own + sign)[~near] ** 2) + 2 * u @ u) / 2

        return np.abs(sum(parts(generic_minimum(objective, 12))))

    model = MTLSTWSVM(0.5, epsilon=2, rho=3, tol=1e-10).fit(x, y, task)
    assert model.decision_function(x, task) == pytest.approx(offsets(-1) - offsets(1), abs=1e-4)


def test_centroids_by_hand():
    model = MultiTaskCentroids().fit([[0, 0], [2, 0], [5, 0], [7, 0]], [0, 0, 1, 1])
    assert model.decision_function([[3.5, 9], [4.5, 0]]) == pytest.approx([0, 2 * 5])


def test_spkc_labels_each_tasks_clusters_by_vote():
    x, y, task = related_tasks(0, rows=80, gap=4)
    y = np.where(task == 0, y, -y)
    assert SPKC().fit(x, y, task).score(x, y, tasks=task) == 1


def test_the_last_stage_is_the_plain_svm():
    x, y, task = related_tasks(1, flipped=0.3)
    paced, plain = (each.fit(x, y, task) for each in (SPDTL(stop=1, **EXACT), MultiTaskSVC(**EXACT)))
    assert paced.weights_.all()
    assert paced.decision_function(x, task) == pytest.approx(plain.decision_function(x, task), abs=1e-5)


def test_validation_stops_early_on_flipped_labels_and_gains():
    gains, test = [], related_tasks(99, 2000, 200, gap=0.12)
    for seed in range(4):
        x, y, task = related_tasks(seed, 300, 200, flipped=0.3, gap=0.12)
        paced, plain = (each.fit(x / 14, y, task) for each in (SPDTL(), MultiTaskSVC()))
        assert paced.share_ < 1
        gains.append(
            paced.score(test[0] / 14, test[1], tasks=test[2])
            - plain.score(test[0] / 14, test[1], tasks=test[2])
        )
    assert np.mean(gains) > 0.03


def test_the_default_gives_up_under_a_point_on_clean_digits():
    digits, losses = small_digits(), []
    for seed in range(4):
        train, test, _ = digits.draw(0, seed, train=40)
        paced, plain = (each.fit(train.x, train.y, train.tasks) for each in (SPDTL(), MultiTaskSVC()))
        losses.append(
            plain.score(test.x, test.y, tasks=test.tasks) - paced.score(test.x, test.y, tasks=test.tasks)
        )
    assert np.mean(losses) < 0.01


def test_a_model_that_validates_at_95_per_cent_keeps_its_examples():
    x, y = load_breast_cancer(return_X_y=True)
    rows = np.random.default_rng(1000).permutation(len(y))[:200]
    model = SPDTL().fit(scale(x)[rows], y[rows])
    assert model.shares_[model.validation_scores_.argmax()] < 0.9 <= model.share_


def test_a_positive_mu_takes_the_easy_task_first():
    x, y, task = related_tasks(0, 200, gap=2)
    x[task == 1] = np.random.default_rng(1).normal(size=(100, 3))

    def taken_from_the_hard_task(mu):
        model = SPDTL(mu=mu, floor=0.1, start=0.8, stop=0.8, alternations=1)
        return model.fit(x, y, task).weights_[task == 1].sum()

    assert taken_from_the_hard_task(2) < taken_from_the_hard_task(0) < taken_from_the_hard_task(-2)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_input_named_tasks_and_transfer(kernel):
    x, y, task = related_tasks(0, 240, 8, tasks=4, gap=0.7)
    names, seen = np.array(["d", "c", "b", "a"])[task], task < 3
    dense, thin = (
        SPDTL(kernel=kernel).fit(form(x[seen]), y[seen], names[seen]) for form in (np.array, sparse.csc_array)
    )
    assert thin.decision_function(sparse.csr_array(x), names) == pytest.approx(
        dense.decision_function(x, names)
    )
    assert dense.score(x[~seen], y[~seen], tasks=names[~seen]) > 0.85
    assert dense.decision_function(x[~seen], names[~seen]) == pytest.approx(dense.decision_function(x[~seen]))


def test_a_kernel_learns_what_a_plane_cannot():
    x, y = make_circles(120, noise=0.05, factor=0.4, random_state=0)
    assert SPDTL(kernel="rbf").fit(x, y).score(x, y) > 0.95 > 0.75 > SPDTL().fit(x, y).score(x, y)


def test_tuning_finds_that_opposite_tasks_must_not_be_tied():
    x, y, task = related_tasks(0, 80, gap=1)
    y = np.where(task == 0, y, -y)
    assert tuned(MultiTaskSVC(), {"coupling": [1e6, 1, 1e5]}, x, y, task).coupling == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [SPDTL(), SPDTL(kernel="rbf", stop=0.9), MultiTaskSVC(), MultiTaskCentroids(), MTLSTWSVM(), SPKC()],
    ids=repr,
)
def test_scikit_learns_estimator_checks(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 40
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"y": np.ones(24)}, "one class"),
        ({}, {"tasks": ["a"] * 23 + ["b"]}, "Task b has one class only"),
        ({}, {"y": np.arange(24) % 3}, "Only binary"),
        ({}, {"X": np.full((24, 3), np.nan)}, "NaN"),
        ({}, {"X": [["a", "b"]] * 24}, "could not convert"),
        ({}, {"tasks": [0] * 23}, "one label for each"),
        ({}, {"tasks": [0] * 23 + [None]}, "missing"),
        ({"kernel": "rfb"}, {}, "Did you mean 'rbf'"),
        ({"stop": "never"}, {}, "stop"),
        ({"mu": 1, "soft": True}, {}, "hard weights"),
        ({"kernel": "rbf"}, {"X": np.ones((20_002, 1)), "y": [0, 1] * 10_001, "tasks": None}, "too large"),
    ],
)
def test_bad_input_names_its_cause(options, changes, message):
    x, y, task = related_tasks(0)
    with pytest.raises(CurrlError, match=message):
        SPDTL(**options).fit(**{"X": x, "y": y, "tasks": task, **changes})
