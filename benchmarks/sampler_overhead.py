"""What `TeacherSampler` adds to an epoch of a small MLP, against `DataLoader(shuffle=True)`.

All loops take turns of a few batches each, so that a change in the machine's load falls on them alike. The
first epoch is not timed: it compiles kernels, and gives the teachers a loss for every example.
"""

import argparse
import itertools
import time
from collections.abc import Iterator

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import currl

FEATURES, HIDDEN, CLASSES, BATCH_SIZE = 32, 64, 10, 64
TURN = 20  # batches
TIMED_EXAMPLES = 300_000  # at least, in whole epochs
TEACHERS = "uniform,easy-to-hard,self-paced,self-paced-soft,learnability,tscl-online"


def warmed_sampler(name: str, labels: torch.Tensor) -> currl.TeacherSampler:
    space = currl.TaskSpace(example=currl.Index(len(labels), groups=labels))
    options = {"difficulty": torch.rand(len(labels))} if name == "easy-to-hard" else {}
    sampler = currl.TeacherSampler(currl.make_teacher(name, space, seed=0, **options))
    examples = iter(sampler)
    while count := len(list(itertools.islice(examples, 1024))):
        sampler.tell(torch.rand(count) + 2)  # about the losses of an untrained network
    return sampler


def updates(data: TensorDataset, sampler: currl.TeacherSampler | None, epochs: int) -> Iterator[None]:
    """Trains, pausing after each batch."""
    model = nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(data, BATCH_SIZE, shuffle=sampler is None, sampler=sampler)
    for _ in range(epochs):
        for inputs, labels in loader:
            if sampler is None:
                loss = nn.functional.cross_entropy(model(inputs), labels)
            else:
                loss = sampler.tell(nn.functional.cross_entropy(model(inputs), labels, reduction="none"))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield


def epoch_seconds(size: int, teachers: list[str]) -> dict[str, float]:
    inputs = torch.randn(size, FEATURES)
    labels = inputs[:, :CLASSES].argmax(1)
    data = TensorDataset(inputs, labels)
    epochs = -(-TIMED_EXAMPLES // size)
    list(updates(TensorDataset(*data[:1000]), None, 1))  # torch imports much on its first update
    # The second plain loop shows how large a difference noise alone makes.
    samplers = {"shuffle": None, "shuffle, again": None}
    samplers |= {name: warmed_sampler(name, labels) for name in teachers}
    loops = {name: updates(data, sampler, epochs) for name, sampler in samplers.items()}
    seconds = dict.fromkeys(loops, 0.0)
    while loops:
        for name in list(loops):
            start = time.process_time()
            if not list(itertools.islice(loops[name], TURN)):
                del loops[name]
            seconds[name] += time.process_time() - start
    return {name: total / epochs for name, total in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--teachers", default=TEACHERS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for size in arguments.sizes:
        seconds = epoch_seconds(size, arguments.teachers.split(","))
        print(f"{size:,} examples, CPU seconds an epoch")
        for name, each in seconds.items():
            print(f"  {name:20} {each:8.3f} {each / seconds['shuffle'] - 1:+7.1%}", flush=True)


if __name__ == "__main__":
    main()
