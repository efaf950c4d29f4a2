import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from cyclotron_actors.cli import main
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items, write_task

INLINE = ("--runtime", "inline")


def cyclotron(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_request_ceiling_is_exact_and_the_rerun_pays_only_for_the_rest(tmp_path):
    with simulated_server() as server:
        task = write_task(tmp_path, make_definition(3, server.url), make_items(300))
        replay = ("replay", *task, "--out", tmp_path / "run", "--json", *INLINE)
        assert "--confirm-live" in cyclotron(*replay).stderr
        paused = cyclotron(*replay, "--confirm-live", "--max-requests", 137)
        assert (paused.exit_code, json.loads(paused.stdout)["requests"], server.stats()["hits"]) == (3, 137, 137)
        assert json.loads(cyclotron(*replay, "--dry-run").stdout)["requests"] == 163
        done = cyclotron(*replay, "--confirm-live", "--max-requests", 1000)
        assert (done.exit_code, server.stats()["hits"]) == (0, 300)
    report = json.loads(done.stdout)
    assert (report["requests"], report["runs"][0]["items"]) == (163, 300)
    figures = {"version", "refits", "promotions", "accuracy", "macro_f1", "brier", "ece"}
    assert figures <= report["runs"][0]["classifiers"]["legal"].keys()


def test_decide_prints_in_input_order_and_reports_rejected_items(tmp_path):
    items = make_items(30)
    with simulated_server() as server:
        server.faults(status=400, body={"detail": "too \x1b[31mlong"}, state_contains="ticket0x17")
        task = write_task(tmp_path, make_definition(2, server.url), items)
        result = cyclotron(
            "decide", *task, "--store", tmp_path / "store", "--confirm-live", "--max-requests", 99, *INLINE
        )
    decisions = [json.loads(line) for line in result.stdout.splitlines()]
    assert [decision["item_id"] for decision in decisions] == [item.id for item in items if item.id != "item-0-17"]
    assert decisions[0].keys() == {"decision_id", "item_id", "results", "review"}
    assert (result.exit_code, "item-0-17" in result.stderr, "\x1b" in result.stderr) == (4, True, False)


def test_init_replay_status_snapshot_and_restore_in_a_row(tmp_path):
    rows = [f"{item.values['text']};{item.labels['urgent']}" for item in make_items(60)]
    (data := tmp_path / "data.csv").write_text("\ufeffText;Urgent\n" + "\n".join(rows))
    config = tmp_path / "my.toml"
    assert cyclotron("init", data, "--out", config).exit_code == 0
    assert cyclotron("init", data, "--out", config).exit_code == 2
    replayed = cyclotron("replay", config, data, "--out", tmp_path / "run", *INLINE)
    assert all(word in replayed.stdout for word in ("raw model", "majority", "balanced accuracy", "log loss", "ECE"))
    cyclotron("snapshot", "--store", tmp_path / "run", "--out", tmp_path / "run.zip")
    cyclotron("restore", tmp_path / "run.zip", "--store", tmp_path / "moved")
    status = json.loads(cyclotron("status", "--store", tmp_path / "moved", "--json").stdout)
    assert (status["schema"], status["alignment"]["labels"]) == ("cyclotron-status/v1", 60)


def test_a_figure_without_labels_is_undefined_and_not_zero(tmp_path):
    task = write_task(tmp_path, make_definition(), make_items(3, classifiers=0))
    replayed = cyclotron("replay", *task, "--out", tmp_path / "run", "--json", *INLINE)
    assert json.loads(replayed.stdout)["runs"][0]["classifiers"]["urgent"]["accuracy"] is None
    shown = cyclotron("status", "--store", tmp_path / "run").stdout
    assert "accuracy undefined" in shown
    assert "raw answer" in shown


@pytest.mark.parametrize(
    ("file", "before", "after", "words"),
    [
        (0, "question", "qestion", ["config.toml", "classifiers #1", "did you mean 'question'"]),
        (0, '"tickets"', "tickets", ["config.toml", "line 1"]),
        (1, '"urgent":"no"', '"urgent":"maybe"', ["data.jsonl", "line", "'maybe'", "yes, no"]),
    ],
)
def test_a_mistake_names_its_file_place_and_fix_before_anything_is_written(tmp_path, file, before, after, words):
    task = write_task(tmp_path, make_definition(), make_items(20))
    broken = tmp_path / task[file]
    broken.write_text(broken.read_text().replace(before, after))
    result = cyclotron("replay", *task, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert all(word in result.stderr for word in words), result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli", "ray sklearn numpy pydantic aiohttp"),
        ("store.status", "ray sklearn scipy aiohttp"),
        ("actors.wheel", "sklearn scipy openai litellm onnxruntime"),
    ],
)
def test_light_parts_import_nothing_heavy(module, heavy):
    code = f"import sys, cyclotron_actors.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(heavy.split()) & set(loaded)
