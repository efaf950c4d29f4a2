import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from cyclotron_actors import InvalidInput, replay
from cyclotron_actors.cli import main
from cyclotron_actors.domain.cluster import NodeStatus
from cyclotron_actors.runtime.admission import runs_at_once
from cyclotron_actors.runtime.inline import InlineRuntime
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items, write_task

ITEMS = make_items(120)
QUESTION = "classifiers.urgent.question"
INLINE = {"runtime": "inline"}


def invoke(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments), "--runtime", "inline"])


async def test_seeds_share_every_request_and_each_matches_its_run_alone(tmp_path):
    with simulated_server(latency_ms=2) as server:
        definition, options = make_definition(url=server.url), {"shuffle": True, "max_requests": 999, **INLINE}
        report = await replay(definition, ITEMS, tmp_path / "all", seeds=8, parallel=8, **options)
        assert report.requests == server.stats()["hits"] == report.comparison[0].requests == len(ITEMS)
        alone = await replay(definition.with_settings({"seed": 5}), ITEMS, tmp_path / "alone", **options)
    assert (report.runs[5].name, report.runs[5].digest) == ("seed-5", alone.runs[0].digest)
    assert len({run.digest for run in report.runs}) == 8
    for key in ("accuracy", "macro_f1"):
        mean = sum(getattr(run.classifiers["urgent"], key) for run in report.runs) / 8
        assert getattr(report.comparison[0].classifiers["urgent"], key).mean == pytest.approx(mean)
    assert (alone.comparison, alone.picture) == ((), None)


async def test_the_comparison_tells_a_real_difference_from_none(tmp_path):
    hostile = "../$\\frac{$ <b> \x1b"
    vary = {QUESTION: ["Does it mention outage?", hostile], "model.concurrency": [4, 8]}
    report = await replay(make_definition(learning=False), iter(ITEMS), tmp_path / "out", seeds=2, vary=vary, **INLINE)
    first, same, worse, _ = (variant.classifiers["urgent"].accuracy for variant in report.comparison)
    assert first.difference is None and first.interval[0] < first.mean <= first.interval[1]
    assert same.difference == 0 and same.difference_interval[0] < 0 < same.difference_interval[1]
    assert worse.difference == pytest.approx(worse.mean - first.mean) and worse.difference_interval[1] < 0
    assert len(list(tmp_path.glob("out/*/decisions.jsonl"))) == 8
    assert hostile[:-1] in "".join(ElementTree.parse(report.picture).getroot().itertext())


async def test_one_failure_leaves_the_others_going_and_the_same_call_resumes(tmp_path):
    with simulated_server() as good, simulated_server() as bad:
        bad.faults(status=401, from_hit=30)
        configs = {
            "good": make_definition(url=good.url),
            "refused": make_definition(url=bad.url, model__name="other"),
            "damaged": make_definition(),
        }
        (tmp_path / "damaged").mkdir()
        (tmp_path / "damaged/store.sqlite3").write_bytes(b"not a database" * 100)
        report = await replay(configs, ITEMS, tmp_path, max_requests=999, **INLINE)
        assert [run.state for run in report.runs] == ["done", "stopped", "stopped"]
        assert "damaged" in report.runs[2].reason
        assert [(each.finished, bool(each.overall)) for each in report.comparison] == [
            (1, True),
            (0, False),
            (0, False),
        ]
        bad.faults(heal=True)
        (tmp_path / "damaged/store.sqlite3").unlink()
        again = await replay(configs, ITEMS, tmp_path, max_requests=999, **INLINE)
        assert {run.state for run in again.runs} == {"done"}
        assert good.stats()["hits"] == len(ITEMS)


async def test_no_more_run_at_once_than_are_admitted(tmp_path):
    running, most = set(), 0

    def on_progress(name, done, total):
        nonlocal most
        running.add(name) if 0 < done < total else running.discard(name)
        most = max(most, len(running))

    definition, items = make_definition(learning=False), make_items(1500)
    await replay(definition, items, tmp_path, seeds=4, parallel=2, on_progress=on_progress, **INLINE)
    assert most == 2


@pytest.mark.parametrize(
    ("sizes", "homes", "expected"),
    [
        ([(2, 64)], [], 8),
        ([(2, 3)], [], 4),
        ([(8, 1)], [], 1),
        ([(2, 3), (16, 64)], [], 6),
        ([(2, 3), (16, 64)], ["1"], 72),
    ],
)
async def test_admission_follows_cores_and_memory_and_the_nodes_with_the_stores(sizes, homes, expected):
    class Sized(InlineRuntime):
        async def nodes(self):
            known = {"alive": True, "head": False, "labelled": False}
            return [
                NodeStatus(name=str(n), id=str(n), cores=cores, memory_bytes=gigabytes * 2**30, **known)
                for n, (cores, gigabytes) in enumerate(sizes)
            ]

    (runtime := Sized()).here = {"ray.io/node-id": "0"}
    assert await runs_at_once(runtime, [make_definition()], homes) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"learning.max_leg": [1, 2]}}, "did you mean 'max_lag'"),
        ({"vary": {"seed": [1, 1]}}, "each value once"),
        ({"vary": {"seed": "12"}}, "a list of values"),
        ({"seeds": 10**9}, "from 1 to 10,000"),
        ({"seeds": 2, "homes": ["b"]}, "no node named 'b'"),
    ],
)
async def test_a_mistake_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InvalidInput, match=message):
        await replay(make_definition(), ITEMS, tmp_path / "out", **options, **INLINE)
    assert not (tmp_path / "out").exists()


def test_the_command_takes_configs_and_values_and_its_dry_run_is_exact(tmp_path):
    config, data = write_task(tmp_path, make_definition(learning=False), ITEMS)
    (other := tmp_path / "other.toml").write_text((tmp_path / "config.toml").read_text().replace("mention", "say"))
    arguments = [config, other, data, "--out", tmp_path / "out", "--seeds", 2, "--vary", "model.noise=0.5,2"]
    assert json.loads(invoke(*arguments, "--dry-run", "--json").stdout)["requests"] == 4 * len(ITEMS)
    report = json.loads(invoke(*arguments, "--json").stdout)
    assert report["requests"] == 4 * len(ITEMS)
    assert [run["name"] for run in report["runs"]][::7] == [
        "config,model.noise=0.5,seed-0",
        "other,model.noise=2,seed-1",
    ]
    shown = invoke(*arguments)
    assert shown.exit_code == 0 and all(word in shown.stdout for word in ("difference", "2 of 2", "curves.svg"))


def test_varying_towards_a_live_provider_needs_consent(tmp_path):
    task = write_task(tmp_path, make_definition(), ITEMS)
    live = ["--vary", "model.provider=simulated,systemone", "--vary", "model.base_url=http://127.0.0.1:9"]
    refused = invoke(*task, "--out", tmp_path / "out", *live)
    assert refused.exit_code == 2 and "--confirm-live" in refused.stderr
