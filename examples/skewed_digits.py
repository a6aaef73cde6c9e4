"""Splits handwritten digits among skewed clients and a Learnware market, and trains on each part.

The digits are scikit-learn's copy of the UCI set by E. Alpaydin and C. Kaynak.

    pip install ".[plot]" scikit-learn
    python examples/skewed_digits.py --plot clients.png
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier

import rowdeal
from rowdeal import splits

CLIENTS, UPLOADERS, USERS = 10, 12, 8


def whitened_digits(seed):
    """Training and test sets, both whitened by what the training set shows."""
    digits = load_digits()
    dataset = rowdeal.Dataset({"image": digits.images, "digit": digits.target})
    parts = splits.stratified(digits.target, valid=0, test=0.3, seed=seed)
    train, test = dataset.subset(parts.train), dataset.subset(parts.test)
    whiten = splits.Whiten.fit(train, column="image", channel_axis=None)
    transform = {"image": lambda images: whiten(images).reshape(len(images), -1)}
    return splits.cached(train, transform), splits.cached(test, transform)


def fit(batch):
    return RidgeClassifier(alpha=10).fit(batch["image"], batch["digit"])


def accuracy(model, batch):
    return 100 * model.score(batch["image"], batch["digit"])


def show_clients(train, test, seed, plot):
    labels = train[:]["digit"]
    print("alpha  share of a client's main class  accuracy of its own model  (medians)")
    for alpha in 100, 1, 0.1:
        clients = splits.dirichlet(labels, CLIENTS, alpha, min_size=50, seed=seed)
        table = splits.class_counts(labels, clients)
        share = np.median(100 * table.counts.max(axis=1) / table.counts.sum(axis=1))
        score = np.median([accuracy(fit(train[rows]), test[:]) for rows in clients])
        print(f"{alpha:5}  {share:29.1f}%  {score:24.1f}%")
    print(f"\nThe clients at alpha {alpha}:\n{table}")
    if plot:
        table.plot().figure.savefig(plot)


def show_market(train, test, seed):
    """Each user takes the model of the uploader whose mix of classes is most like its own."""
    labels = train[:]["digit"], test[:]["digit"]
    sizes = {"train_size": 250, "valid_size": 50, "user_size": 100}
    uploaders, users = splits.market(*labels, uploaders=UPLOADERS, users=USERS, seed=seed, **sizes)
    models = [fit(train[each.train]) for each in uploaders]
    scores = np.array([[accuracy(model, test[user.rows]) for model in models] for user in users])
    offered = splits.class_counts(labels[0], [each.train for each in uploaders]).counts
    wanted = splits.class_counts(labels[1], users).counts
    matches = (wanted @ (offered > 0).T).argmax(axis=1)
    print(f"\nUsers' accuracy with any uploader's model: {scores.mean():.1f}%")
    print(f"With that of the closest uploader: {scores[range(USERS), matches].mean():.1f}%")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="draw the clients' classes into this file")
    arguments = parser.parse_args()
    train, test = whitened_digits(arguments.seed)
    show_clients(train, test, arguments.seed, arguments.plot)
    show_market(train, test, arguments.seed)


if __name__ == "__main__":
    main()
