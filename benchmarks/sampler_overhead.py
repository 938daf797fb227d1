"""What `TeacherSampler` adds to an epoch of a small MLP, against `DataLoader(shuffle=True)`.

All loops take turns of a few batches each, so that a change in the machine's load falls on them alike.
Before the clock starts, each teacher is given a loss for every example, which also compiles its kernels.
"""

import argparse
import itertools
import random
import tempfile
import time
from collections.abc import Iterator

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

import currl

# Inputs, hidden units and optimiser: the usual MLP for MNIST, and one whose step is all torch's own overhead.
MODELS = {"small": (784, 128, torch.optim.Adam), "tiny": (32, 64, torch.optim.SGD)}
CLASSES, BATCH_SIZE = 10, 64
TURN = 40  # batches
TIMED_EXAMPLES = 200_000  # at least, in whole epochs
TEACHERS = "uniform,easy-to-hard,self-paced+log,auto"
# Loops without a teacher. The second shows the noise, and the third what one loss an example costs torch.
PLAIN = ("shuffle", "shuffle, again", "shuffle, losses.mean()")


def warmed_sampler(name: str, labels: torch.Tensor, writer: SummaryWriter) -> currl.TeacherSampler:
    """A name that ends in "+log" also writes to TensorBoard."""
    name, logs, _ = name.partition("+log")
    space = currl.TaskSpace(example=currl.Index(len(labels), groups=labels))
    options = {"difficulty": torch.rand(len(labels))} if name == "easy-to-hard" else {}
    teacher = currl.make_teacher(name, space, seed=0, **options)
    sampler = currl.TeacherSampler(teacher, writer=writer if logs else None)
    examples = iter(sampler)
    while count := len(list(itertools.islice(examples, 1024))):
        sampler.tell(torch.rand(count) + 2)  # about the losses of an untrained network
    return sampler


def updates(
    model_name: str, data: TensorDataset, name: str, sampler: currl.TeacherSampler | None, epochs: int
) -> Iterator[None]:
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


def epoch_seconds(model_name: str, size: int, teachers: list[str], writer: SummaryWriter) -> dict[str, float]:
    features = MODELS[model_name][0]
    inputs = torch.randn(size + features - 1).unfold(0, features, 1)  # rows overlap, or they would fill 3 GB
    labels = inputs[:, :CLASSES].argmax(1)
    data = TensorDataset(inputs, labels)
    epochs = -(-TIMED_EXAMPLES // size)
    list(updates(model_name, TensorDataset(*data[:1000]), PLAIN[0], None, 1))  # torch imports much at first
    samplers = dict.fromkeys(PLAIN) | {name: warmed_sampler(name, labels, writer) for name in teachers}
    loops = {name: updates(model_name, data, name, sampler, epochs) for name, sampler in samplers.items()}
    seconds = dict.fromkeys(loops, 0.0)
    while loops:
        for name in random.sample(list(loops), len(loops)):  # a loop gains from following one like it
            start = time.process_time()
            if not list(itertools.islice(loops[name], TURN)):
                del loops[name]
            seconds[name] += time.process_time() - start
    return {name: total / epochs for name, total in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--teachers", default=TEACHERS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for size, model_name in itertools.product(arguments.sizes, arguments.models):
        with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
            seconds = epoch_seconds(model_name, size, arguments.teachers.split(","), writer)
        print(f"{model_name} MLP, {size:,} examples, CPU seconds an epoch")
        for name, each in seconds.items():
            print(f"  {name:24} {each:8.3f} {each / seconds[PLAIN[0]] - 1:+7.1%}", flush=True)


if __name__ == "__main__":
    main()
