import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from rowdeal.sisa import Container, Trainer, UntrainedError

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

EVERY_STEP = [(shard, at) for shard in range(2) for at in range(3)]


@pytest.fixture
def box(here):
    """Shard 0 has the slices 0-9, 10-19 and 20-29, and shard 1 the next thirty rows."""
    return Container.create("box", 60, 2, 3, contiguous=True)


def remember(model, step):
    """A model that holds all that it was ever given."""
    return [*(model or []), {"seed": step.seed, "batches": list(step.batches())}]


def save(model, path):
    path.write_text(json.dumps(model))


def load(path):
    return json.loads(path.read_text())


def trainer_of(box, **options):
    defaults = {"fit": remember, "save": save, "load": load, "epochs": 3, "batch_size": 4}
    return Trainer(box, np.ndarray.tolist, **defaults | options)


def rows_in(model):
    return [row for step in model for batch in step["batches"] for row in batch]


def holders(row):
    """The stored models that saw the row, wherever they lie."""
    return sorted(str(p.parent) for p in Path.cwd().rglob("model") if row in rows_in(load(p)))


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return child


def test_only_what_is_missing_is_trained(box):
    trainer = trainer_of(box)
    assert trainer.train([1]) == EVERY_STEP[3:]
    assert trainer.train() == EVERY_STEP[:3]
    assert trainer_of(Container.open("box")).train() == []
    for change in ({"config": "wider"}, {"epochs": 4}, {"batch_size": 5}):
        assert trainer_of(box, **change).train([0]) == EVERY_STEP[:3]
    shutil.rmtree("box/checkpoints")
    assert trainer.train() == EVERY_STEP


@pytest.mark.parametrize("seed", range(6))
def test_retraining_equals_training_without_the_rows(seed):
    rng = np.random.default_rng(seed)
    options = [{}, {"groups": rng.integers(0, 12, 50)}, {"risk": rng.random(50)}][seed % 3]
    box, fresh = (Container.create(name, 50, 3, 4, seed, **options) for name in ("box", "fresh"))
    trainer, from_scratch = trainer_of(box), trainer_of(fresh)
    trainer.train()
    for _ in range(3):
        plan = box.forget(rng.choice(box.rows(rng.integers(3)), 2))
        ((shard, first),) = plan.restarts.items()
        has_rows = box.sizes()[shard].cumsum() > 0
        assert trainer.train() == [(shard, at) for at in range(first, 4) if has_rows[at]]
    fresh.forget(box.forgotten())
    from_scratch.train()
    assert list(map(trainer.model, range(3))) == list(map(from_scratch.model, range(3)))
    assert sorted(os.listdir("box/checkpoints")) == sorted(os.listdir("fresh/checkpoints"))
    assert not any(map(holders, box.forgotten()))


def test_the_rows_that_fit_is_given_are_what_the_plan_costs():
    box, counts = Container.create("box", 4000, 4, 9), []

    def count(_, step):
        counts.append(sum(map(len, step.batches())))
        return []

    trainer = trainer_of(box, fit=count, epochs=7, batch_size=1000)
    trainer.train()
    assert sum(counts) == pytest.approx(7 * 4000, rel=0.01)
    counts.clear()
    plan = box.forget([5, 6])
    trainer.train()
    assert sum(counts) == pytest.approx(7 * plan.cost, abs=len(counts) / 2)


def test_a_model_that_saw_a_forgotten_row_is_not_returned(box):
    trainer = trainer_of(box)
    trainer.train()
    Container.open("box").forget(29)
    assert set(rows_in(trainer.model(1))) == set(range(30, 60))
    for use in (lambda: trainer.model(0), lambda: trainer.predict(lambda _: [0])):
        with pytest.raises(UntrainedError, match="shard 0"):
            use()


@pytest.mark.parametrize("row", [3, 15, 25, 40])
def test_a_request_during_a_step_is_met_before_train_returns(box, row):
    def fit(model, step):
        model = remember(model, step)
        if (step.shard, step.slice) == (0, 1) and not box.requests():
            Container.open("box").forget(row)
        return model

    trainer = trainer_of(box, fit=fit)
    trained = trainer.train([1, 0])
    assert trained.count((0, 1)) == 1
    assert not holders(row)
    seen = rows_in(trainer.model(0) + trainer.model(1))
    assert set(seen) == set(range(60)) - {row}


def test_emptied_slices_and_shards(box):
    trainer = trainer_of(box)
    box.forget([*range(10), *range(30, 60)])
    assert trainer.train() == [(0, 1), (0, 2)]
    assert trainer.predict(lambda model: [len(model)]).tolist() == [2]
    with pytest.raises(UntrainedError, match="no rows left"):
        trainer.model(1)
    box.forget(range(30))
    assert trainer.train() == []
    assert not os.listdir("box/checkpoints")
    with pytest.raises(UntrainedError, match="every row"):
        trainer.predict(lambda _: [0])


def test_prediction_by_vote_or_mean_and_by_size():
    box = Container.create("box", 30, 3, contiguous=True)
    box.forget([*range(1, 10), *range(11, 20)])
    trainer = trainer_of(box)
    trainer.train()

    def scores(model):
        is_large = min(rows_in(model)) >= 20
        return [[0.0, 1.0], [0.45, 0.55]] if is_large else [[0.6, 0.4], [0.7, 0.3]]

    assert trainer.predict(scores).tolist() == [0, 0]
    assert trainer.predict(scores, weights="size").tolist() == [1, 1]
    assert trainer.predict(scores, by="mean").tolist() == [1, 0]
    assert trainer.predict(scores, by="mean", weights="size").tolist() == [1, 1]
    with pytest.raises(ValueError, match="by must be"):
        trainer.predict(scores, by="median")


def test_a_scenario_shares_checkpoints_and_takes_none_from_the_real_label(box):
    trainer_of(box).train()
    scenario = box.fork("scenario")
    scenario.forget(25)
    assert trainer_of(scenario).train() == [(0, 2)]
    assert trainer_of(box).train() == []
    assert [len(each.checkpoints) for each in scenario.audit().findings] == [1]

    box.forget(15)
    assert list(box.audit().findings[0].checkpoints) == holders(15)
    assert box.purge() == 3
    assert not holders(15)


def test_the_audit_names_the_checkpoints_of_each_request(box):
    trainer = trainer_of(box)
    trainer.train()
    box.forget(15)
    trainer.train()
    for row in (5, 59, 15):
        box.forget(row)
    audit = box.audit()
    assert [list(each.checkpoints) for each in audit.findings] == [[], holders(5), holders(59), []]
    assert [each.is_clean for each in audit.findings] == [True, False, False, True]
    assert not audit.is_clean
    assert any("the data" in gap for gap in audit.not_examined)
    assert [(s["trained_slices"], s["stale_checkpoints"]) for s in box.status()["shards"]] == [
        (0, 3),
        (2, 1),
    ]
    assert box.purge() == 4
    assert box.audit().is_clean


def test_a_stranger_among_the_checkpoints_is_reported_and_kept(box):
    trainer_of(box).train()
    Path("box/checkpoints/backup.pt").touch()
    box.forget(0)
    box.purge()
    assert box.audit().findings[0].checkpoints == (os.path.abspath("box/checkpoints/backup.pt"),)


def test_a_kill_while_saving_leaves_a_draft_that_is_reported_and_cleared(box):
    def save_and_die(model, path):
        save(model, path)
        if len(model) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    in_child(trainer_of(box, save=save_and_die).train).join()
    box.forget(15)
    assert list(box.audit().findings[0].checkpoints) == holders(15) != []
    assert trainer_of(box).train() == EVERY_STEP[1:]
    assert not holders(15)
    assert box.audit().is_clean


def test_trainers_and_requests_in_several_processes(box):
    children = [in_child(trainer_of(box).train) for _ in range(3)]
    for row in range(59, 0, -7):
        box.forget(row)
        box.purge()
    for child in children:
        child.join()
        assert child.exitcode == 0
    fresh = Container.create("fresh", 60, 2, 3, contiguous=True)
    fresh.forget(box.forgotten())
    ours, from_scratch = trainer_of(box), trainer_of(fresh)
    ours.train()
    from_scratch.train()
    assert list(map(ours.model, (0, 1))) == list(map(from_scratch.model, (0, 1)))
    assert not any(map(holders, box.forgotten()))


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (TypeError, {"fit": lambda *_: None}),
        (ValueError, {"save": lambda *_: None}),
        (ZeroDivisionError, {"save": lambda model, path: (save(model, path), 1 / 0)}),
        (ValueError, {"epochs": 0}),
    ],
)
def test_a_faulty_step_stores_nothing(box, error, options):
    with pytest.raises(error):
        trainer_of(box, **options).train()
    assert not holders(0)
