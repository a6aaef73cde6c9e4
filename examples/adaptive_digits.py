"""Trains one small network on handwritten digits under each way of choosing its batches.

The digits are scikit-learn's copy of the UCI set by E. Alpaydin and C. Kaynak. For one seed,
every method has the same split, the same first weights and the same number of steps.

    pip install ".[torch]" scikit-learn
    python examples/adaptive_digits.py
"""

import argparse

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import rowdeal
from rowdeal.sampling import AdaptiveLoader

HELD_OUT = 450
RUNS = {
    "uniform": ("uniform", {}),
    "singleton": ("singleton", {}),
    "singleton, loss_scaling=1": ("singleton", {"loss_scaling": 1}),
    "singleton, priority": ("singleton", {"rule": "priority", "epsilon": 0.01}),
    "pairwise": ("pairwise", {}),
}


def train(digits, method, options, seed, steps):
    """The held-out accuracy after a quarter of the steps, half of them, and all."""
    test = rowdeal.Permutation(len(digits), seed)[:HELD_OUT]
    loader = AdaptiveLoader(digits, "digit", splits={"test": test}, seed=seed, **options)
    torch.manual_seed(seed)
    body, head = nn.Sequential(nn.Linear(64, 64), nn.ReLU()), nn.Linear(64, 10)
    optimiser = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.05, momentum=0.9)
    accuracies = []
    for step in range(1, steps + 1):
        pixels, labels, rows = loader.load_batch(32, method)
        embeddings = body(torch.tensor(pixels))
        losses = nn.functional.cross_entropy(
            head(embeddings), torch.tensor(labels), reduction="none"
        )
        optimiser.zero_grad()
        losses.mean().backward()
        optimiser.step()
        loader.update(rows, losses, embeddings)
        if step in stages(steps):
            pixels, labels, _ = loader.load_batch(HELD_OUT, one_hot=False, split="test")
            guesses = head(body(torch.tensor(pixels))).argmax(dim=1).numpy()
            accuracies.append(100 * np.mean(guesses == labels))
    return accuracies


def stages(steps):
    return steps // 4, steps // 2, steps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()
    seeds, steps = arguments.seeds, arguments.steps
    if seeds < 2 or steps < 4:
        parser.error("it takes at least 2 seeds and 4 steps")

    torch.set_num_threads(1)  # the network is too small for more
    pixels, labels = load_digits(return_X_y=True)
    digits = rowdeal.Dataset({"pixels": pixels.astype(np.float32) / 16, "digit": labels})
    print(f"Held-out accuracy in %, mean of {seeds} seeds (gain over uniform ± standard error)")
    print(f"{'':26}", *(f"{f'step {step}':20}" for step in stages(steps)))
    results = {}
    for name, (method, options) in RUNS.items():
        runs = [train(digits, method, options, seed, steps) for seed in range(seeds)]
        results[name] = np.array(runs)
        gains = results[name] - results["uniform"]
        columns = np.mean(runs, axis=0), gains.mean(axis=0), gains.std(axis=0, ddof=1) / seeds**0.5
        cell = "{:.1f}" if name == "uniform" else "{:.1f} ({:+.1f} ± {:.1f})"
        print(f"{name:26}", *(f"{cell.format(*each):20}" for each in zip(*columns, strict=True)))


if __name__ == "__main__":
    main()
