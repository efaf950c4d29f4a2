"""The manual's examples run, and its links lead somewhere."""

import ast
import asyncio
import csv
import gzip
import inspect
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from cyclotron_actors import Cluster, Cyclotron, CyclotronDefinition, Item, replay, sample
from cyclotron_actors.cli import main
from cyclotron_actors.client import workspace
from cyclotron_actors.runtime import connect
from scripts import api_reference, cli_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line.removesuffix(" &"), comments=True)[1:] for line in lines if line.startswith("cyclotron ")]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The files and runs that the pages assume, on the inline runtime and mostly the simulated model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workspace, "connect", lambda *_: connect("inline"))
    shutil.copytree(ROOT / "configs", "configs")
    for name in ("support", "review_nudging"):
        config = Path(f"configs/{name}.toml")
        config.write_text(re.sub(r"\[model\]\n.*\n", "", config.read_text()) + '\n[model]\nprovider = "simulated"\n')
    for name in ("a.toml", "b.toml"):
        shutil.copy("configs/support.toml", name)
    rows = [json.loads(line) for line in sample.DATA.read_text().splitlines()[:24]]
    papers = [{"title": f"Paper {n}", "abstract": row["values"]["text"]} for n, row in enumerate(rows)]
    screened = [paper | {"screening": ("include", "exclude")[n % 2]} for n, paper in enumerate(papers)]
    arxiv = [paper | {"id": f"2701.{n:05}", "update_date": "2027-01-01"} for n, paper in enumerate(papers)]
    for name, records in {"data": rows, "labelled": rows, "arxiv": arxiv, "review_nudging": screened}.items():
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    Path("review_nudging.jsonl.gz").write_bytes(gzip.compress(Path("review_nudging.jsonl").read_bytes()))
    tables = {"tickets": [row["values"] | row["labels"] for row in rows], "new": [row["values"] for row in rows]}
    for name, table in tables.items():
        with open(f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([table[0], *(row.values() for row in table)])
    definition = CyclotronDefinition.load("configs/support.toml").without_classifier("team")
    for run in ("runs/old", "runs/new", "var/my"):
        asyncio.run(replay(definition, "data.jsonl", run))
    return definition


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_commands_run(page, files):
    """Those that wait for a person, a cluster or a hub have tests of their own, so here only their options are."""
    for words in commands(page):
        waits = words[0] in ("review", "serve", "cluster", "actors") or "--dataset" in words
        done = CliRunner().invoke(main, words + ["--help"] * waits)
        assert done.exit_code == 0, (words, done.output, done.exception)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
async def test_python_examples_run(page, files, monkeypatch):
    definition = files
    monkeypatch.setattr(Cluster, "connect", lambda: Cluster.open("var/cluster", runtime="inline"))
    async with Cluster.connect() as cluster:
        await cluster.host("support", definition)
    async with Cyclotron.open("var/given", definition) as cyclotron:
        names = {"cyclotron": cyclotron, "definition": definition, "item": Item(id="t", values={"text": "It is down"})}
        for block in blocks(page, "python"):
            code = compile(block, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.isawaitable(result := await asyncio.to_thread(eval, code, names)):
                await result


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_configs_load(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for config in map(tomllib.loads, blocks(page, "toml")):
        if "id" in config:
            CyclotronDefinition.model_validate(config)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(("name", "script"), [("cli", cli_reference), ("api", api_reference)])
def test_the_references_are_current(name, script):
    fix = f"run: python scripts/{name}_reference.py > docs/{name}.md"
    assert (ROOT / "docs" / f"{name}.md").read_text() == script.reference(), fix
