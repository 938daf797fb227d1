"""A plain torch loop on handwritten digits. The three numbered lines add a teacher to it."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import currl

TRAINING_EXAMPLES = 1400


def main(epochs: int = 20) -> float:
    """Returns the accuracy on held-out digits."""
    torch.manual_seed(0)
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    x, test_x = (pixels.float() / 16).tensor_split([TRAINING_EXAMPLES])
    y, test_y = labels.tensor_split([TRAINING_EXAMPLES])
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    space = currl.TaskSpace(example=currl.Index(len(x), groups=y))  # 1
    sampler = currl.TeacherSampler(currl.make_teacher("self-paced", space, seed=0))  # 2
    loader = DataLoader(TensorDataset(x, y), batch_size=64, sampler=sampler)  # in place of shuffle=True
    for _ in range(epochs):
        for inputs, targets in loader:
            losses = nn.functional.cross_entropy(model(inputs), targets, reduction="none")
            loss = sampler.tell(losses)  # 3
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return (model(test_x).argmax(1) == test_y).float().mean().item()


if __name__ == "__main__":
    print(f"Held-out accuracy: {main():.3f}")
