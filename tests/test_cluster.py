"""Seeds, sweeps and participants on a Dask cluster of separate processes."""

import joblib
import pandas as pd
import pytest
from dask.distributed import Client, get_task_stream

import riskmdp as rm


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        yield client


def seeds():
    limit = rm.AtLeast(rm.Entropic(1), 2.2, of="utility")
    return rm.learn(rm.worlds.slides(), rm.Mean(), subject_to=[limit], episodes=30, seeds=range(3)).episodes


def sweep():
    mdp = rm.worlds.cliff()
    solved = joblib.Parallel()(joblib.delayed(rm.solve)(mdp, rm.Nested(rm.CVaR(tail))) for tail in (0.1, 0.3, 1))
    return pd.concat([best.policy.table().assign(value=best.value) for best in solved])


def participants():
    mdp = rm.worlds.line()
    trials = rm.fitting.simulate(mdp, "nested", participants=3, trials=60, seed=0).trials
    return rm.fit(trials, task=mdp, model="nested", confidence=None).participants


@pytest.mark.parametrize("work", [seeds, sweep, participants])
def test_a_cluster_gives_the_serial_result(cluster, work):
    with joblib.parallel_config(backend="sequential", n_jobs=1):
        serial = work()
    with joblib.parallel_config(backend="dask"), get_task_stream(cluster) as ran:
        spread = work()
    assert ran.data
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)
