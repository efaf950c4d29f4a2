from cyclotron_actors import Limits
from cyclotron_actors.runtime import meter


def test_rates_forget_what_is_older_than_the_window(monkeypatch):
    clock, gauge = iter(range(0, 100, 5)), meter.Meter()
    monkeypatch.setattr(meter, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    gauge.read(1000)
    gauge.calls, gauge.seconds = 50, 0.1
    busy, _, idle = (gauge.read(1500) for _ in range(3))
    assert (busy["calls_per_second"], busy["latency_ms"], busy["decisions_per_second"]) == (10, 2, 100)
    assert (idle["calls_per_second"], idle["latency_ms"], idle["decisions_per_second"]) == (0, None, 0)


def test_every_figure_of_a_report_becomes_a_gauge():
    from cyclotron_actors.runtime.ray_metrics import gauges_of

    report = {"state": "running", "pid": 7, "queue": 0, "latency_ms": None, "budget_left": Limits(max_dollars=1.5)}
    assert gauges_of(report) == {"queue": 0, "dollars_left": 1.5}
