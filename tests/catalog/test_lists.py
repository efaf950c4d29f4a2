import asyncio
import hashlib
import json
import os
import random

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from cyclotron_actors import Conflict, InvalidInput, LabeledItem
from cyclotron_actors.catalog import definitions, lists
from cyclotron_actors.catalog.database import Catalog
from cyclotron_actors.catalog.importing import import_file
from tests.support.tasks import make_definition, make_items, run_command, write_task

COMMIT = "0123456789abcdef0123456789abcdef01234567"
PAPERS = [
    {"id": "0704.0002", "title": "A later\n  paper", "versions": [{"created": "Mon, 2 Apr 2007 19:18:42 GMT"}]},
    {"id": "0704.0010", "title": "Tied", "abstract": " Short. ", "update_date": "2007-03-31"},
    {"id": "0704.0003", "title": "Early", "versions": [{"created": "Sat, 31 Mar 2007 00:00:00 GMT"}]},
]


async def contents(catalog, frozen=None):
    frozen = frozen or await catalog.read(lists.item_list, "items")
    return [(item.id, item.values, item.row["labels"]) for item in await catalog.read(lists.page, frozen, 0, 100)]


async def test_every_frozen_list_stays_as_it_was_whatever_is_imported_later(catalog, monkeypatch):
    monkeypatch.setattr(lists, "BATCH", 4)
    generator, expected, frozen = random.Random(0), {}, []
    for _ in range(15):
        items = [
            LabeledItem(id=name, values={"text": generator.randrange(3)}, labels={"urgent": generator.choice("yn")})
            for name in generator.sample(range(25), 10)
        ]
        await catalog.write(lists.import_items, "items", items, "a test")
        await catalog.write(lists.import_items, "other", items[::-1], "a test")
        again = await catalog.write(lists.import_items, "items", items, "a test")
        assert (again.added, again.revised, again.unchanged, again.labels) == (0, 0, 10, 0)
        expected |= {item.id: (item.id, item.values, item.labels) for item in items}
        frozen.append((await catalog.read(lists.item_list, "items"), list(expected.values())))
    for moment, held in frozen:
        assert await contents(catalog, moment) == held


async def test_a_correction_keeps_its_history_and_outlasts_importing_the_file_again(catalog):
    await catalog.write(definitions.save_cyclotron, make_definition())
    items = [LabeledItem(id="a", values={"text": "down"}, labels={"urgent": "no"})]
    await catalog.write(lists.import_items, "items", items, "a test")
    correction = lists.ListLabel(classifier="urgent", label="YES", explanation="An outage.")
    await catalog.write(lists.set_label, "items", "a", correction, 1)
    with pytest.raises(Conflict):
        await catalog.write(lists.set_label, "items", "a", correction, 1)
    await catalog.write(lists.import_items, "items", items, "a test")
    assert await contents(catalog) == [("a", {"text": "down"}, {"urgent": "yes"})]
    history = await catalog.read(lists.label_history, [1])
    assert [(each.label, each.classifier_revision, each.imported) for each in history] == [
        ("no", None, True),
        ("yes", 1, False),
    ]


async def test_a_file_with_a_bad_last_row_imports_nothing(catalog, tmp_path):
    rows = [item.model_dump_json() for item in make_items(lists.BATCH + 1)]
    (path := tmp_path / "items.jsonl").write_text("\n".join([*rows, "{"]))
    with pytest.raises(InvalidInput, match=f"^sent, line {len(rows) + 1}"):
        await catalog.write(import_file, "items", path, "sent")
    assert await catalog.read(lists.item_lists) == []


async def test_arxiv_records_come_in_order_of_submission_from_a_pinned_revision(tmp_path):
    body, asked = "\n".join(map(json.dumps, PAPERS)).encode(), []

    async def hub(request):
        asked.append(request.path)
        if "/resolve/" not in request.path:
            raise web.HTTPNotFound
        return web.Response(body=body, headers={"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()})

    (app := web.Application()).router.add_get("/{path:.*}", hub)
    async with TestServer(app) as server:
        environment = os.environ | {"HF_ENDPOINT": str(server.make_url("")), "HF_HOME": str(tmp_path / "hub")}
        environment |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
        arguments = ("import", "items", "data/a.jsonl", "--workspace", tmp_path, "--arxiv", "--json")
        pinned = ("--dataset", "papers/metadata", "--revision", "v1")
        done = await asyncio.to_thread(run_command, *arguments, *pinned, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["source"] == f"hf://datasets/papers/metadata@{COMMIT}/data/a.jsonl"
    assert "/datasets/papers/metadata/resolve/v1/data/a.jsonl" in asked
    async with Catalog.open(tmp_path) as catalog:
        (local := tmp_path / "a.jsonl").write_bytes(body)
        assert (await catalog.write(import_file, "items", local, "a.jsonl", arxiv=True)).unchanged == 3
        assert await contents(catalog) == [
            ("0704.0003", {"title": "Early"}, {}),
            ("0704.0010", {"title": "Tied", "abstract": "Short."}, {}),
            ("0704.0002", {"title": "A later paper"}, {}),
        ]
        local.write_text('{"id": "0704.0004"}')
        with pytest.raises(InvalidInput, match="line 1: an arXiv record needs"):
            await catalog.write(import_file, "items", local, "a.jsonl", arxiv=True)


def test_the_export_command_writes_the_labels_of_any_store(tmp_path):
    config, data = write_task(tmp_path, make_definition(learning=False), items := make_items(3, classifiers=1))
    assert run_command("replay", config, data, "--out", tmp_path / "run", "--runtime", "inline").returncode == 0
    [store] = (tmp_path / "run").rglob("store.sqlite3")
    assert run_command("export", "labels", "--store", store.parent, "--out", tmp_path / "a.jsonl").returncode == 0
    rows = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert [(row["id"], row["labels"]) for row in rows] == [(item.id, item.labels) for item in items]
