import random
import re

import numpy as np
import pytest
import torch

import currl
from currl import CurrlError, Int, TaskSpace
from currl.supervised import Addition, Programs, random_program
from currl.supervised.optimizers import Muon
from currl.supervised.programs import KEYWORDS
from currl.supervised.sequences import NO_ANSWER
from currl.wrappers.teacher_log import TeacherLog


def printed(program):
    values = []
    exec(program, {"print": values.append})
    return values


def examples_as_text(problem, tasks, held_out=False):
    """Each example's question, one string a channel, and its answer, which must also be fed back."""
    letters = np.array(list(problem.alphabet))
    for symbols, answers in zip(*problem.examples(tasks, np.random.default_rng(0), held_out), strict=True):
        asked = np.flatnonzero(answers != NO_ANSWER)
        assert (np.diff(asked) == 1).all() and (symbols[asked[1:], 0] == answers[asked[:-1]]).all()
        yield ["".join(letters[each]) for each in symbols[: asked[0] + 1].T], "".join(letters[answers[asked]])


@pytest.mark.parametrize(("length", "nesting"), [(1, 1), (3, 2), (6, 3), (15, 20)])
def test_python_prints_what_the_generator_says(length, nesting):
    rng = random.Random(0)
    programs = [random_program(length, nesting, rng) for _ in range(200)]
    assert all(printed(text) == [value] for text, value in programs)
    page = "".join(text for text, _ in programs)
    assert all(mark in page for mark in ("+", "-", "*", "=(" if nesting > 1 else "=", "for", "<", ">"))
    assert 10 ** (length - 1) < max(map(int, re.findall(r"\d+", page))) <= 10**length


def test_training_never_sees_a_held_out_program():
    rng = random.Random(0)
    seen, held_out = ({random_program(1, 1, rng, each) for _ in range(1000)} for each in (False, True))
    assert len(held_out) > 300 and not seen & held_out


def test_the_lstm_reads_programs_that_print_its_answers():
    problem = Programs(space=TaskSpace(length=Int(1, 4), nesting=Int(1, 4)))
    for (question,), answer in examples_as_text(problem, problem.every_task(20)):
        program = question.translate({ord(symbol): keyword for keyword, symbol in KEYWORDS.items()})
        assert program.endswith("#") and [f"{value}." for value in printed(program)] == [answer]


@pytest.mark.parametrize("columns", [True, False])
@pytest.mark.parametrize("space", [TaskSpace(digits=Int(1, 18)), TaskSpace(left=Int(1, 4), right=Int(2, 5))])
def test_sums_are_right_and_as_long_as_their_task_says(space, columns):
    problem = Addition(space=space, columns=columns)
    tasks = problem.every_task(10)
    for task, (question, answer) in zip(tasks, examples_as_text(problem, tasks), strict=True):
        assert all(each.endswith("=") for each in question)
        operands = [each[-2::-1].strip() for each in question]
        left, right = operands if columns else operands[0].split("+")
        assert (len(left), len(right)) == (task.get("left", task.get("digits")), [*task.values()][-1])
        assert answer == str(int(left) + int(right)).zfill(max(task.values()) + 1)


def test_losses_and_scores_by_hand():
    targets = torch.tensor([[NO_ANSWER, 1, 2], [3, 4, NO_ANSWER]]).T
    outputs = torch.nn.functional.one_hot(torch.tensor([[0, 1, 2], [3, 5, 0]]).T, 12) * np.log(11)
    right, wrong = np.log(2), np.log(22)
    assert Addition().losses(outputs, targets).tolist() == pytest.approx([2 * right, right + wrong])
    assert Addition().scores(outputs, targets).tolist() == [1, 0]
    assert Programs().scores(outputs, targets).tolist() == [1, 0.5]


def test_an_examples_loss_does_not_depend_on_its_batch():
    problem = Programs()
    model, tasks = problem.make_model(), problem.every_task(2)

    def losses(size):
        batches = problem.batches(tasks, size, np.random.default_rng(0), False)
        return torch.cat([problem.losses(model(inputs), targets) for inputs, targets in batches])

    assert torch.allclose(losses(1), losses(12), atol=1e-4)


def test_the_manual_curriculum_goes_by_the_longer_operand():
    lessons = Addition(space=TaskSpace(left=Int(1, 2), right=Int(1, 2))).manual_lessons()
    sizes = [[(task["left"], task["right"]) for task in lesson] for lesson in lessons]
    assert sizes == [[(1, 1)], [(1, 2), (2, 1), (2, 2)], []]


def test_the_lstm_learns_to_add_and_its_teacher_moves_on():
    problem = Addition(space=TaskSpace(digits=Int(1, 2)), teacher="naive", hidden=32)
    training = problem.start(0)
    while training.teacher.stage == 0 and training.steps < 30_000:
        training.train_round()
    one_digit, two_digits = training.evaluate(problem.every_task(200), 0)[0].reshape(2, -1).mean(axis=1)
    assert training.teacher.stage == 1 and one_digit > 0.9 and two_digits < 0.2


@pytest.mark.parametrize("name", ["addition", "programs"])
def test_the_built_in_problems_resume_bit_identically(name, tmp_path, monkeypatch):
    monkeypatch.setattr(TeacherLog, "pictures", lambda log: {})
    small = {"learner_options": {"batch_size": 16, "round_batches": 2}, "eval_episodes": 200}
    currl.train(name, out=tmp_path / "whole", steps=160, **small)
    currl.train(name, out=tmp_path / "parts", steps=64, **small)
    currl.resume(tmp_path / "parts", steps=160)
    whole, parts = (torch.load(tmp_path / each / "model.pt") for each in ("whole", "parts"))
    assert all(torch.equal(whole[key], parts[key]) for key in whole)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Addition(space=TaskSpace(digits=Int(1, 19))), r"digits within Int\(1, 18\)"),
        (lambda: Addition(space=TaskSpace(digits=Int(0, 3))), "digits within"),
        (lambda: Programs(space=TaskSpace(length=Int(1, 3))), "nesting within"),
        (lambda: Programs(hidden=0), "hidden must be"),
        (lambda: random_program(1, 21, random.Random(0)), "nesting must be"),
    ],
)
def test_bad_sizes_are_refused(make, message):
    with pytest.raises(CurrlError, match=message):
        make()


@pytest.mark.parametrize("shape", [(20, 5), (5, 20), (5, 2, 10)])
def test_muon_steps_about_equally_far_along_every_singular_direction(shape):
    torch.manual_seed(0)
    parameter, idle = torch.zeros(shape, requires_grad=True), torch.zeros(3, requires_grad=True)
    parameter.grad = torch.randn(shape) * torch.logspace(0, 1.5, shape[-1])
    idle.grad = torch.zeros(3)
    Muon([parameter, idle], lr=1).step()
    left, _, right = torch.linalg.svd(parameter.grad.flatten(1), full_matrices=False)
    steps = -left.T @ parameter.detach().flatten(1) @ right.T / (0.2 * 20**0.5)
    assert torch.allclose(steps, steps.diag().diag(), atol=1e-3) and (steps.diag() - 0.95).abs().max() < 0.3
    assert not idle.any()
