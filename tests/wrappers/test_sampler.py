import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

import currl
from currl import CurrlError, TeacherSampler

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")

SIZE = 203  # leaves a short last batch


class Recorder(currl.Teacher):
    """Chooses by all that it has been told, so any change in the timing of feedback changes its tasks."""

    state_fields = ("heard",)

    def __init__(self, space=None, untrained_below=0):
        super().__init__(space or currl.TaskSpace(example=currl.Index(SIZE)), seed=0)
        self.untrained_below = untrained_below
        self.heard = []

    def propose(self, n):
        codes = (self.rng.integers(SIZE, size=(n, 1)) + self.told) % SIZE
        return self.space.from_codes(codes).marked(train=codes[:, 0] >= self.untrained_below)

    def observe(self, tasks, scores, **signals):
        self.heard += zip(tasks.ids.tolist(), tasks["example"].tolist(), scores.tolist(), strict=True)


def setup(**loader_options):
    """Example i is the number i, and will be given the loss i."""
    sampler = TeacherSampler(Recorder(), ahead=50, block=16)
    return sampler, DataLoader(torch.arange(SIZE * 1.0), batch_size=10, sampler=sampler, **loader_options)


def run(sampler, loader, epochs):
    """Each epoch is broken off after the given number of batches, or None for all."""
    seen = []
    for batches in epochs:
        for batch in itertools.islice(loader, batches):
            sampler.tell(batch)
            seen += batch.int().tolist()
    return seen


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [{"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}])
def test_workers_change_neither_the_examples_nor_their_credit(workers, drop_last):
    epochs = [None, 3, None, 18, None]
    expected = run(*setup(drop_last=drop_last), epochs)
    sampler, loader = setup(drop_last=drop_last, **workers)
    assert run(sampler, loader, epochs) == expected
    assert len(expected) == 210 + 3 * (200 if drop_last else SIZE)
    ids, examples, scores = map(list, zip(*sampler.teacher.heard, strict=True))
    assert examples == expected[: len(examples)] == [-score for score in scores]
    assert ids == list(range(len(ids)))  # nothing that was prefetched is lost
    assert len(expected) - len(examples) < (16 if drop_last else 1)


def test_credit_is_right_when_the_loader_outruns_the_queue():
    sampler, loader = setup(num_workers=1, prefetch_factor=12)
    seen = run(sampler, loader, [4, None])
    assert [(example, -score) for _, example, score in sampler.teacher.heard] == [(i, i) for i in seen]


def test_feedback_arrives_within_the_epoch():
    sampler, loader = setup()
    run(sampler, loader, [5])
    assert (sampler.teacher.told, sampler.teacher.issued) == (48, 128)


@pytest.mark.parametrize("before", [[None], [None, 7]])
def test_a_restored_sampler_goes_on_as_the_original_does(before):
    sampler, loader = setup(num_workers=1)
    run(sampler, loader, before)
    state = sampler.state_dict()
    expected = run(sampler, loader, [None])
    restored, loader = setup()
    restored.load_state_dict(state)
    assert run(restored, loader, [None]) == expected
    assert restored.teacher.heard == sampler.teacher.heard


def test_a_loop_that_tells_nothing_gets_new_examples_each_epoch():
    sampler, loader = setup()
    first, second = (torch.cat(list(itertools.islice(loader, 4))).tolist() for _ in range(2))
    assert first + second == Recorder().ask(80)["example"].tolist()
    assert sum(map(len, loader)) == len(sampler) == SIZE


def test_a_batch_without_losses_is_an_error_unless_skipped():
    sampler, loader = setup()
    batches = iter(loader)
    sampler.tell(next(batches))
    skipped, batch = next(batches), next(batches)
    with pytest.raises(CurrlError, match="10 examples got no loss"):
        sampler.tell(batch)

    sampler, loader = setup()
    for number, batch in enumerate(loader):
        sampler.skip(len(skipped)) if number % 3 == 0 else sampler.tell(batch)
    assert len(sampler.teacher.heard) == SIZE - 70
    assert all(example == -score for _, example, score in sampler.teacher.heard)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (torch.mean, 'reduction="none"'),
        (lambda batch: batch.mean().item(), 'reduction="none"'),
        (lambda batch: batch[:, None].expand(-1, 3), "Reduce the other axes"),
        (lambda batch: batch.repeat(2), "20 losses, but 10 examples"),
        (lambda batch: ["high"] * 10, "must be numbers"),
        (lambda batch: batch.index_fill(0, torch.tensor(4), torch.nan), "example {} is NaN"),
        (lambda batch: batch.index_fill(0, torch.tensor(4), torch.inf), "example {} is inf"),
    ],
)
def test_bad_losses_are_refused_and_change_nothing(spoil, message):
    sampler, loader = setup()
    for number, batch in enumerate(loader):
        if number == 2:
            with pytest.raises(CurrlError, match=message.format(int(batch[4]))):
                sampler.tell(spoil(batch))
        sampler.tell(batch.numpy()[:, None])
    assert [example for _, example, _ in sampler.teacher.heard] == run(*setup(), [None])


def test_a_second_loop_over_the_sampler_stops_the_first():
    sampler, loader = setup()
    batches = iter(loader)
    sampler.tell(next(batches))
    next(iter(loader))
    with pytest.raises(CurrlError, match="restarted"):
        next(batches)


def test_examples_marked_for_scoring_get_no_gradient_but_are_told():
    sampler = TeacherSampler(Recorder(untrained_below=100))
    batch = next(iter(DataLoader(torch.arange(SIZE * 1.0), batch_size=SIZE, sampler=sampler)))
    trained = batch >= 100
    loss = sampler.tell(batch.requires_grad_())
    loss.backward()
    assert loss.item() == pytest.approx(batch[trained].mean().item())
    assert torch.allclose(batch.grad, trained / trained.sum())
    assert sampler.teacher.told == SIZE


@pytest.mark.parametrize(
    ("dimension", "groups", "wanted"),
    [
        (currl.Index(3), [2, 0, 1, 1, 0, 2], 2),
        (currl.Int(4, 6), [6, 4, 5, 5, 4, 6], 6),
        (currl.Choice(["short", "long", "odd"]), ["long", "odd", "short", "odd", "odd", "long"], "long"),
    ],
)
def test_a_task_can_be_a_group(dimension, groups, wanted):
    teacher = currl.make_teacher("target", currl.TaskSpace(group=dimension), seed=0, target={"group": wanted})
    assert set(TeacherSampler(teacher, groups, epoch_size=50)) == {0, 5}


@pytest.mark.parametrize(
    ("space", "groups", "message"),
    [
        (currl.TaskSpace(noise=currl.Float(0, 1)), None, "does not name examples"),
        (currl.TaskSpace(size=currl.Int(5, 9)), None, "does not name examples"),
        (currl.TaskSpace(group=currl.Index(3)), [0, 0, 2], "only 2 have an example"),
        (currl.TaskSpace(group=currl.Index(2)), [0, 1, 2], "between 0 and 1"),
    ],
)
def test_spaces_that_do_not_fit_the_data_are_refused(space, groups, message):
    with pytest.raises(CurrlError, match=message):
        TeacherSampler(currl.make_teacher("uniform", space), groups)


GROUPED = currl.TaskSpace(example=currl.Index(60, groups=np.arange(60) % 3))


def grouped_setup(name, **options):
    sampler = TeacherSampler(currl.make_teacher(name, GROUPED, seed=0), ahead=25, block=10, **options)
    return sampler, DataLoader(torch.arange(60.0), batch_size=25, sampler=sampler)


@pytest.mark.parametrize(
    "name", ["uniform", "auto", "learnability", "tscl-window", "easy-to-hard", "self-paced-soft", "greedy"]
)
def test_teachers_drive_a_loader_and_their_state_goes_through_torchs_safe_loading(name, tmp_path):
    sampler, loader = grouped_setup(name)
    assert len(run(sampler, loader, [None, None])) == sampler.teacher.told == 120
    run(sampler, loader, [1])
    torch.save({"sampler": sampler.state_dict()}, tmp_path / "state.pt")
    restored, restored_loader = grouped_setup(name)
    restored.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True)["sampler"])
    assert run(restored, restored_loader, [None, None]) == run(sampler, loader, [None, None])


def test_a_teacher_that_needs_episodes_is_refused():
    teacher = Recorder()
    teacher.needs = ("trajectory",)
    with pytest.raises(CurrlError, match="a data set does not have"):
        TeacherSampler(teacher)


def test_the_teacher_is_logged_once_an_epoch(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        sampler, loader = grouped_setup("easy-to-hard", writer=writer)
        epochs = [run(sampler, loader, [None]) for _ in range(3)]
    events = EventAccumulator(str(tmp_path)).Reload()
    scores = events.Scalars("teacher/mean_score")
    assert [each.step for each in scores] == [60, 120, 180]
    assert [each.value for each in scores] == pytest.approx([-np.mean(seen) for seen in epochs])
    assert "teacher/share" in events.Tags()["scalars"] and events.Tags()["histograms"] == ["tasks/example"]
    with pytest.raises(CurrlError, match="SummaryWriter"):
        grouped_setup("uniform", writer="runs")


def test_the_example_loop_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "agents" / "supervised_loop.py"))
    assert example["main"](epochs=8) > 0.8
