import importlib
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.metrics import log_loss

import clearprop as cp
from clearprop.parallel import executors
from clearprop.tabular.streaming import trainer
from clearprop.training.many import side_by_side

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

pytestmark = pytest.mark.usefixtures("small_limits")
QUICK = {"effort": "low", "epochs": 2}


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("POLARS_MAX_THREADS", raising=False)  # The workers would inherit it.
        yield from _cluster()


def _cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def in_process():
    return dask.config.set(scheduler="synchronous")


def weights_of(trained):
    return np.concatenate([network.buffer for network in trained.to_model().networks])


def executed(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def test_many_networks_train_on_the_workers_as_they_do_here(client):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)).astype(np.float32)

    def trained():
        networks = [cp.Network(6, 8, 1, seed=seed) for seed in range(4)]
        for _ in range(2):  # The second call needs the optimiser's memory from the first.
            histories = cp.train_many(networks, X, X[:, 0] > 0, epochs=2)
        return np.array(list(map(weights_of, networks))), [each.loss for each in histories]

    before = executed(client)
    with in_process():
        here = trained()
    assert (executed(client) == before).all()
    there = trained()
    assert (executed(client) - before).sum() == 2 * (4 + 1)  # A task a network, and one for X.
    np.testing.assert_array_equal(there[0], here[0])
    assert there[1] == here[1]
    calls = []
    cp.train_many([cp.Network(6, 1)], X, X[:, 0] > 0, epochs=2, callback=calls.append)
    assert len(calls) == 2


def test_an_ensemble_and_a_search_are_spread_with_the_same_results(client, people):
    few = people.gather_every(10)
    X, y = few.drop("kind"), few["kind"]

    def results():
        search = cp.SearchCV(cp.TableClassifier(**QUICK), {"layers": [[4], [8]]}, cv=2).fit(X, y)
        return weights_of(search.best_estimator_), search.cv_results_["mean_test_score"]

    before, there = executed(client), results()
    assert (executed(client) > before).all()
    with in_process():
        np.testing.assert_equal(there, results())


def test_a_task_takes_one_thread_whatever_it_asks_for(client):
    def run(report):
        X = np.ones((2048, 512), np.float32)
        networks = [cp.Network(512, 512, 512) for _ in range(2)]
        cp.train_many(networks, X, X, epochs=1, batch_size=512, threads=4)
        return [thread.name for thread in threading.enumerate() if "clearprop" in thread.name]

    assert side_by_side([run], None, False) == [[]]
    assert set(
        client.run(lambda: importlib.import_module("polars").thread_pool_size()).values()
    ) == {1}


def test_an_error_stops_the_runs_that_have_begun(client):
    def endless(report):
        while True:
            report(0, None)
            time.sleep(0.01)

    def failing(report):
        time.sleep(0.2)
        raise ValueError("no good")

    with pytest.raises(ValueError, match="no good"):
        side_by_side([endless, failing], None, False)
    distributed.wait(
        [client.submit(abs, at, workers=[w]) for at, w in enumerate(client.nthreads())], 30
    )


@pytest.mark.parametrize("lanes", [2, 8], ids=["hopping", "averaged"])
def test_a_killed_worker_changes_nothing(client, people, monkeypatch, lanes):
    monkeypatch.setattr(trainer, "ROWS_PER_COPY", 1000)
    for executor in executors.LocalExecutor, executors.DaskExecutor:
        monkeypatch.setattr(executor, "slots", lambda _: lanes)
    estimator, gather, calls = cp.TableClassifier(**QUICK), executors.DaskExecutor.gather, []
    with in_process():
        expected = weights_of(estimator.fit(people.lazy(), "kind"))

    before = set(client.nthreads())

    def gather_after_a_death(executor, handles):
        calls.append(len(handles))
        if len(calls) == 4:  # This round's tasks are under way.
            psutil.Process(min(client.run(lambda: psutil.Process().pid).values())).kill()
        return gather(executor, handles)

    monkeypatch.setattr(executors.DaskExecutor, "gather", gather_after_a_death)
    np.testing.assert_array_equal(weights_of(estimator.fit(people.lazy(), "kind")), expected)
    assert set(client.nthreads()) != before


def test_a_worker_lost_before_training_leaves_the_lanes_as_they_were(client):
    host = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}

    async def start():
        return await distributed.Worker(client.scheduler.address, nthreads=1, **host)

    third = client.sync(start)
    executor = executors.DaskExecutor(client)
    client.sync(third.close)
    assert executor.slots() == 3


def test_averaged_copies_learn_nearly_as_well_as_one(people, monkeypatch):
    held = np.arange(len(people)) % 4 == 0
    learnt, test = people.filter(~held), people.filter(held)

    def loss():
        model = cp.TableClassifier(effort="low", epochs=6).fit(learnt.lazy(), "kind")
        return log_loss(test["kind"], model.predict_proba(test))

    alone = loss()
    monkeypatch.setattr(trainer, "ROWS_PER_COPY", 1000)
    monkeypatch.setattr(executors.LocalExecutor, "slots", lambda _: 8)
    assert alone != loss() < 1.02 * alone


def test_after_the_shuffle_only_weights_travel(client, people, monkeypatch):
    moved, run_round = [], trainer.run_round

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    def watched(*arguments):
        snapshots = run_round(*arguments)
        moved.append(sum(client.run(received).values()))
        return snapshots

    monkeypatch.setattr(trainer, "run_round", watched)
    wide = people.with_columns(**{f"w{at}": people["x0"].shuffle(at) for at in range(20)})
    frame = pytest.importorskip("dask.dataframe").from_pandas(wide.to_pandas(), 6)
    cp.TableClassifier(**QUICK, layers=[]).fit(frame, "kind")
    shard_bytes = trainer.SHARD_ROWS * wide.width * 4
    assert len(moved) >= 4
    assert 0 < np.diff(moved).max() < shard_bytes


@pytest.mark.parametrize("fault", ["corrupt", "other columns"])
@pytest.mark.parametrize("where", ["in process", "on the cluster"])
def test_a_bad_part_is_named(fit, cluster, people, fault, where):
    Path("parts").mkdir()
    for number, piece in enumerate(people.iter_slices(4000)):
        odd = number == 3 and fault == "other columns"
        piece.rename({"x1": "age"} if odd else {}).write_parquet(f"parts/{number}.parquet")
    if fault == "corrupt":  # Its footer is sound, so only reading its rows can tell.
        with open("parts/3.parquet", "r+b") as file:
            file.seek(4)
            file.write(bytes(5000))
    scheduler = ["--scheduler", cluster.scheduler_address] * (where == "on the cluster")
    said = fit("parts", "-t", "kind", *scheduler)["said"]
    assert "3.parquet" in said
    assert ("damaged" if fault == "corrupt" else "lacks 'x1' and adds 'age'") in said


@pytest.mark.parametrize("fault", ["corrupt", "other columns"])
@pytest.mark.parametrize("scheduler", ["synchronous", "distributed"])
def test_a_bad_partition_is_named(client, people, fault, scheduler):
    pieces = [piece.to_pandas() for piece in people.iter_slices(4000)]

    def partition(at):
        if at == 3 and fault == "corrupt":
            raise OSError("bad page header")
        return pieces[at].rename(columns={"x1": "age"} if at == 3 else {})

    frames = pytest.importorskip("dask.dataframe")
    frame = frames.from_map(partition, range(6), meta=pieces[0][:0], enforce_metadata=False)
    cause = "bad page header" if fault == "corrupt" else "age"
    with (
        dask.config.set(scheduler=scheduler),
        pytest.raises(ValueError, match=f"partition 3.*{cause}"),
    ):
        cp.TableClassifier(**QUICK).fit(frame, "kind")


def test_a_lost_scheduler_is_named(fit, people, monkeypatch):
    people.write_parquet("t.parquet")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
    ) as own:
        gather = executors.DaskExecutor.gather

        def gather_too_late(executor, handles):
            own.close()
            while executor._client.status == "running":
                time.sleep(0.01)
            return gather(executor, handles)

        monkeypatch.setattr(executors.DaskExecutor, "gather", gather_too_late)
        said = fit("t.parquet", "-t", "kind", "--scheduler", own.scheduler_address)["said"]
    assert "lost the scheduler at tcp://127.0.0.1" in said


@pytest.mark.parametrize("streamed", [True, False])
def test_a_fit_ends_when_every_worker_is_gone_and_can_be_resumed(fit, people, streamed):
    (people if streamed else people.gather_every(10)).write_parquet("t.parquet")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = "t.parquet", "-t", "kind", "--epochs", 30, "--no-refit"

    def stop_workers_once_busy():
        while not any(task.state == "processing" for task in [*own.scheduler.tasks.values()]):
            time.sleep(0.001)
        own.scale(0)

    with (
        dask.config.set({"distributed.scheduler.no-workers-timeout": None}),
        distributed.LocalCluster(
            n_workers=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
        ) as own,
        dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"}),
    ):
        threading.Thread(target=stop_workers_once_busy).start()
        said = fit(*options, "--scheduler", own.scheduler_address)["said"]
    assert "no workers for 1 s; the fit can be resumed from model.checkpoint" in said
    assert fit(*options, "--resume")["said"] == ""


def test_the_command_trains_on_a_cluster(fit, cluster, people):
    people.write_csv("t.csv")
    options = "t.csv", "-t", "kind", "--no-refit", "--epochs", 4
    here, there = fit(*options), fit(*options, "--scheduler", cluster.scheduler_address)
    assert there["streamed"]
    assert there["baseline"] == here["baseline"]
    assert there["scores"] != here["scores"]
    assert there["scores"]["log_loss"] == pytest.approx(here["scores"]["log_loss"], rel=0.02)
