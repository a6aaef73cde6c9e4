"""Trains an ensemble on handwritten digits, forgets some of them, and retrains only what it must.

Then it trains from scratch without those rows, and checks that the models are the same bit for bit.

The data is the UCI set "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak), as
scikit-learn ships it:

    pip install scikit-learn
    python examples/unlearn_digits.py
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_digits

import rowdeal
from rowdeal.sisa import Container, Step, Trainer

SHARDS, SLICES, TEST_ROWS = 5, 6, 297
REQUEST = [42, 1234]
CONFIG = {"model": "softmax regression", "rate": 0.5}


def probabilities(weights: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    scores = pixels @ weights
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fit(weights: np.ndarray | None, step: Step) -> np.ndarray:
    if weights is None:
        weights = np.random.default_rng(step.seed).normal(0, 0.01, (64, 10))
    for batch in step.batches():
        errors = probabilities(weights, batch["pixels"]) - np.eye(10)[batch["digit"]]
        weights -= CONFIG["rate"] * batch["pixels"].T @ errors / len(errors)
    return weights


def new_trainer(folder: Path, data: rowdeal.Dataset) -> Trainer[np.ndarray]:
    return Trainer(
        Container.create(folder, rows=len(data), shards=SHARDS, slices=SLICES),
        data,
        fit=fit,
        save=lambda weights, path: np.save(path.with_suffix(".npy"), weights),
        load=lambda path: np.load(path.with_suffix(".npy")),
        config=CONFIG,
        epochs=30,
        batch_size=16,
    )


def main(folder: Path) -> None:
    pixels, digits = load_digits(return_X_y=True)
    everything = rowdeal.Dataset({"pixels": pixels / 16, "digit": digits}).shuffled(seed=0)
    test, train = everything[:TEST_ROWS], everything.subset(slice(TEST_ROWS, None))
    trainer = new_trainer(folder / "live", train)

    def accuracy() -> float:
        guesses = trainer.predict(lambda model: probabilities(model, test["pixels"]), by="mean")
        return np.mean(guesses == test["digit"])

    print(f"Trained {len(trainer.train())} slices; accuracy {accuracy():.1%}")

    plan = trainer.container.forget(REQUEST, note="two writers withdrew")
    print(f"Forgot rows {REQUEST}; shard: first slice to retrain is {plan.restarts}")
    print(f"That is {plan.speedup:.1f} times less work than retraining everything")
    print(f"Checkpoints that hold them: {len(trainer.container.audit().findings[0].checkpoints)}")

    retrained = trainer.train()
    print(f"Retrained {retrained}; accuracy {accuracy():.1%}")
    print(f"Checkpoints that hold them: {len(trainer.container.audit().findings[0].checkpoints)}")

    control = new_trainer(folder / "from-scratch", train)
    control.container.forget(REQUEST)
    control.train()
    for shard in range(SHARDS):
        if trainer.model(shard).tobytes() != control.model(shard).tobytes():
            sys.exit(f"Shard {shard} differs from training from scratch")
    print(f"All {SHARDS} models are bit-identical to training from scratch without those rows")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
