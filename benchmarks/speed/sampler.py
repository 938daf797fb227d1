"""What `TeacherSampler` adds to an epoch of a small MLP, against `DataLoader(shuffle=True)`.

All loops take turns of a few batches each, so that a change in the machine's load falls on them alike.
Before the clock starts, each teacher is given a loss for every example.
"""

import itertools
import random
import tempfile
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

import currl
from benchmarks.speed.clock import forked
from benchmarks.speed.teachers import warm_up

SIZES = (1_000, 10_000, 100_000)  # examples; each is timed on as many as the largest has
# Inputs, hidden units and optimiser: the usual MLP for MNIST, and one whose step is all torch's own overhead.
MODELS = {"Small": (784, 128, torch.optim.Adam), "Tiny": (32, 64, torch.optim.SGD)}
CLASSES, BATCH_SIZE = 10, 64
TURN = 40  # batches
TEACHERS = ("uniform", "easy-to-hard", "self-paced", "auto")  # self-paced also writes to TensorBoard
# Loops without a teacher. The second shows the noise, and the third what one loss an example costs torch.
PLAIN = ("`shuffle=True`, µs an example", "The same again", "The same, with one loss an example")


def warmed_sampler(name, labels, writer):
    space = currl.TaskSpace(example=currl.Index(len(labels), groups=labels))
    options = {"difficulty": torch.rand(len(labels))} if name == "easy-to-hard" else {}
    teacher = currl.make_teacher(name, space, seed=0, **options)
    sampler = currl.TeacherSampler(teacher, writer=writer if name == "self-paced" else None)
    examples = iter(sampler)
    while count := len(list(itertools.islice(examples, 1024))):
        sampler.tell(torch.rand(count) + 2)  # about the losses of an untrained network
    return sampler


def updates(model_name, data, name, sampler, epochs):
    """Trains, pausing after each batch."""
    features, hidden, optimizer_class = MODELS[model_name]
    model = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, CLASSES))
    optimizer = optimizer_class(model.parameters(), lr=1e-3)
    loader = DataLoader(data, BATCH_SIZE, shuffle=sampler is None, sampler=sampler)
    reduce = torch.mean if sampler is None else sampler.tell
    for _ in range(epochs):
        for inputs, labels in loader:
            if name in PLAIN[:2]:
                loss = nn.functional.cross_entropy(model(inputs), labels)
            else:
                loss = reduce(nn.functional.cross_entropy(model(inputs), labels, reduction="none"))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield


def made_up_data(model_name, size):
    features = MODELS[model_name][0]
    inputs = torch.randn(size + features - 1).unfold(0, features, 1)  # rows overlap, which saves memory
    return TensorDataset(inputs, inputs[:, :CLASSES].argmax(1))


def example_seconds(model_name, size, timed_examples):
    data, epochs = made_up_data(model_name, size), -(-timed_examples // size)
    with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        samplers = {name: warmed_sampler(name, data.tensors[1], writer) for name in TEACHERS}
        loops = {
            name: updates(model_name, data, name, samplers.get(name), epochs) for name in PLAIN + TEACHERS
        }
        seconds = dict.fromkeys(loops, 0.0)
        while loops:
            for name in random.sample(list(loops), len(loops)):  # a loop gains from following one like it
                start = time.process_time()
                if not list(itertools.islice(loops[name], TURN)):
                    del loops[name]
                seconds[name] += time.process_time() - start
    return {name: total / (epochs * size) for name, total in seconds.items()}


def measure(report):
    torch.manual_seed(0)
    warm_up("auto")
    for model_name in MODELS:  # torch imports much at first
        list(updates(model_name, made_up_data(model_name, 100), PLAIN[0], None, 1))
    cases = list(itertools.product(MODELS, SIZES))
    timed_examples = int(SIZES[-1] * report.effort)
    measured, megabytes = zip(
        *(forked(example_seconds, *case, timed_examples) for case in cases), strict=True
    )
    heads = [f"{model_name} MLP, {size:,}" for model_name, size in cases]
    report.table("The time that the sampler adds to an epoch", "Loop", *heads, "Growth")
    report.row(PLAIN[0], *(1e6 * each[PLAIN[0]] for each in measured), None)
    for name in (*PLAIN[1:], *TEACHERS):
        added = [f"{each[name] / each[PLAIN[0]] - 1:+.0%}" for each in measured]
        if name in PLAIN:
            report.row(name, *added, None)
        else:
            growth = report.growth(
                f"the sampler with `{name}`", [each[name] for each in measured[-len(SIZES) :]]
            )
            report.row(f"`{name}`", *added, growth)
    report.row("Peak MB, of all together", *megabytes, None)
