"""SP-DTL: a self-paced multi-task SVM against its baselines, on clean and on flipped labels."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions import _task_sets as task_sets
from currl.experiments.reproductions._running import by_seed, column
from currl.experiments.reproductions._showing import interval, plot_mean
from currl.experiments.statistics import mean_interval
from currl.supervised.multitask import tuned
from currl.supervised.sp_dtl import SPDTL, MultiTaskSVC
from currl.supervised.sp_dtl_baselines import MTLSTWSVM, SPKC, MultiTaskCentroids, PrintedObjective

SEEDS = 20
NOISES = (0.0, 0.2, 0.4)
OURS, SVM, CENTROIDS, TWIN, KMEANS, PRINTED = (
    "SP-DTL",
    "tuned SVM",
    "centroids",
    "MTLS-TWSVM",
    "SPKC",
    "printed objective",
)
# Each method, and the settings that validation on the noisy training labels picks from. SP-DTL and its
# printed form pick their stopping stage in the same way.
METHODS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    OURS: (SPDTL(), {}),
    SVM: (MultiTaskSVC(), {"C": [0.03, 0.1, 0.3, 1, 3], "bias": [0, 0.3]}),
    CENTROIDS: (MultiTaskCentroids(), {}),
    TWIN: (MTLSTWSVM(), {"c": [0.3, 1, 3], "epsilon": [0.1, 1, 10, 100]}),
    KMEANS: (SPKC(), {}),
    PRINTED: (PrintedObjective(), {}),
}
SHARES = np.linspace(0.5, 1, 6).round(1).tolist()  # SP-DTL's default stages
MUS = (-30, -10, -3, 0, 3, 10, 30)
MU_SETTINGS = {"floor": 0.5, "stop": 0.7}  # under the default floor of 1, μ has few examples to decide on
Scores = dict[str, dict[float, dict[str, np.ndarray]]]  # data set, noise, measurement; one row a seed


def run(tasks: task_sets.TaskSet, noise: float, seed: int, quick: bool) -> dict[str, Any]:
    """Accuracies in per cent, on clean test labels, from one draw of training examples."""
    train, test, new_task = tasks.draw(noise, seed, train=_examples(quick))

    def accuracy(decisions: np.ndarray, sample: task_sets.Sample = test) -> float:
        return 100 * float(np.mean((decisions > 0) == (sample.y > 0)))

    scores: dict[str, Any] = {}
    for name, (estimator, grid) in METHODS.items():
        model = tuned(estimator, {} if quick else grid, train.x, train.y, train.tasks)
        scores[name] = accuracy(model.decision_function(test.x, test.tasks))
        scores[f"{name}, new task"] = accuracy(model.decision_function(new_task.x), new_task)
        if name == OURS and isinstance(model, SPDTL):
            scores["by share"] = list(map(accuracy, model.staged_decision_function(test.x, test.tasks)))
            scores["share chosen"] = model.share_
    models = (SPDTL(mu=mu).set_params(**MU_SETTINGS).fit(train.x, train.y, train.tasks) for mu in MUS)
    scores["by mu"] = [accuracy(model.decision_function(test.x, test.tasks)) for model in models]
    return scores


def reproduce(setup: Setup) -> Outcome:
    if setup.quick:
        sets = {"8×8 digits": task_sets.small_digits()}
    else:
        sets = {
            "20 Newsgroups": task_sets.newsgroups(setup.data),
            "Reuters-21578": task_sets.reuters(setup.data),
            "MNIST": task_sets.mnist(),
            "CIFAR-10": task_sets.cifar10(setup.data),
        }
    seeds = setup.seeds(SEEDS, 2)
    scores: Scores = {}
    for name, tasks in sets.items():
        runs = by_seed(partial(run, tasks), zip(NOISES), seeds, setup.quick)
        scores[name] = {noise: {key: column(each, key) for key in each[0]} for noise, each in runs.items()}
    accuracies = {
        name: {f"{noise:.0%}": cell for noise, cell in cells.items()} for name, cells in scores.items()
    }
    scale = (
        f"{len(seeds)} seeds on {', '.join(sets)}. Three binary tasks each, with up to "
        f"{_examples(setup.quick)} training examples a class, "
        "and a fourth task for transfer. The paper does not define its tasks, so these are ours and its "
        "accuracies are not comparable."
    )
    return Outcome(
        _claims(scores), _figure(scores), scale, {"shares": SHARES, "mus": MUS, "accuracy": accuracies}
    )


def _examples(quick: bool) -> int:
    return 12 if quick else 100


def _lead(cell: dict[str, np.ndarray], rival: str, suffix: str = "") -> tuple[float, float, str]:
    """SP-DTL's paired lead in points, the low end of its 95% interval, and both in words."""
    ours, theirs = cell[OURS + suffix], cell[rival + suffix]
    mean, low, _ = mean_interval(ours - theirs)
    return mean, low, f"{ours.mean():.1f} against {theirs.mean():.1f}: {interval(ours - theirs, '+.1f')}"


def _claims(scores: Scores) -> list[Claim]:
    """SP-DTL "beats" a rival when the whole interval of its lead is above zero."""
    first, *others = scores
    noisiest, untested = NOISES[-1], "no comparable figure"

    def beats(rival: str, name: str, noise: float, paper: str = untested, suffix: str = "") -> Claim:
        _, low, measured = _lead(scores[name][noise], rival, suffix)
        return Claim(f"SP-DTL beats {rival} on {name}, {noise:.0%} flipped{suffix}", paper, measured, low > 0)

    lead, _, measured = _lead(scores[first][noisiest], SVM)
    clean = {name: _lead(cells[0], SVM)[0] for name, cells in scores.items()}
    claims = [
        Claim(
            f"SP-DTL beats {SVM} by 8 points on {first}, {noisiest:.0%} flipped",
            untested,
            measured,
            lead >= 8,
        ),
        beats(CENTROIDS, first, noisiest),
        Claim(
            f"On clean labels SP-DTL gives up at most a point to {SVM}",
            untested,
            ", ".join(f"{name} {each:+.1f}" for name, each in clean.items()),
            min(clean.values()) >= -1,
        ),
        *(beats(rival, name, noisiest) for name in others for rival in (SVM, CENTROIDS)),
        beats(SVM, first, noisiest, suffix=", new task"),
    ]
    for rival, paper in (
        (KMEANS, "78.6 against 72.2 on its first data set"),
        (TWIN, "78.6 against 74.3 on its first data set"),
        (PRINTED, "uses the printed objective"),
    ):
        for noise in (0, noisiest):
            leads = {name: _lead(cells[noise], rival) for name, cells in scores.items()}
            claims.append(
                Claim(
                    f"SP-DTL beats {rival} on every data set, {noise:.0%} flipped",
                    paper,
                    ", ".join(f"{name} {each[0]:+.1f}" for name, each in leads.items()),
                    all(low > 0 for _, low, _ in leads.values()),
                )
            )
    return claims


def _figure(scores: Scores) -> Figure:
    figure = Figure(figsize=(1 + 3.5 * len(scores), 10), layout="constrained")
    grid = figure.subplots(3, len(scores), squeeze=False)
    for (name, cells), (by_noise, by_share, by_mu) in zip(scores.items(), grid.T, strict=True):
        for method in METHODS:
            accuracies, width = (
                np.transpose([cell[method] for cell in cells.values()]),
                3 if method == OURS else 1.2,
            )
            plot_mean(by_noise, range(len(cells)), accuracies, method, marker="o", linewidth=width)
        by_noise.set_xticks(range(len(cells)), [f"{noise:.0%}" for noise in cells])
        by_noise.set(title=name, xlabel="labels flipped")
        for (noise, cell), shade in zip(cells.items(), ("0.7", "0.4", "0"), strict=True):
            by_share.plot(
                SHARES, cell["by share"].mean(axis=0), "o-", color=shade, label=f"{noise:.0%} flipped"
            )
            by_mu.plot(range(len(MUS)), cell["by mu"].mean(axis=0), "o-", color=shade)
        by_share.set(xlabel="last λ, as a quantile of the losses")
        by_mu.set_xticks(range(len(MUS)), map(str, MUS))
        by_mu.set(xlabel="μ (floor {floor}, stop {stop})".format(**MU_SETTINGS))
    for axes in grid[:, 0]:
        axes.set(ylabel="test accuracy, %")
    entries = [axes.get_legend_handles_labels() for axes in grid[:2, 0]]
    handles, labels = (first + second for first, second in zip(*entries, strict=True))
    figure.legend(handles, labels, loc="outside upper center", ncols=3 if len(scores) < 3 else len(labels))
    return figure
