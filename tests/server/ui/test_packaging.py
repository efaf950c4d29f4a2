import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from playwright.async_api import expect

from cyclotron_actors import Cyclotron, Item, Result
from tests.support.browser import UI
from tests.support.tasks import make_definition

ROOT = UI.parents[2]
APPLICATION = """
import { type Decision, ReviewControl, type Status, StatusWidget } from "cyclotron-actors-ui";
import "cyclotron-actors-ui/components.css";
import { createRoot } from "react-dom/client";

const decision: Decision = %s;
const status: Status = %s;
const classifiers = [{ id: "urgent", question: "Urgent?", labels: ["yes", "no"] }];
// @ts-expect-error The package's types are real ones.
status.alignment.accuracy?.toUpperCase;

createRoot(document.body.appendChild(document.createElement("main"))).render(<>
  <ReviewControl {...{ classifiers, decision }} onSubmit={({ labels }) => { document.title = labels.urgent; }} />
  <StatusWidget status={status} />
</>);
"""


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.asyncio(loop_scope="module")
async def test_the_packed_components_build_and_work_in_another_application(page, tmp_path):
    async with Cyclotron.open(tmp_path / "store", make_definition(), runtime="inline") as cyclotron:
        decision, status = await cyclotron.decide(Item(id="a", values={"text": "outage"})), await cyclotron.status()
    rare = Result(label="yes", confidence=0.2, probabilities={"yes": 0.2, "no": 0.8}, version=1)
    records = (decision.model_copy(update={"results": {"urgent": rare}}), status)
    run("npm", "pack", "--pack-destination", tmp_path, cwd=UI, CYCLOTRON_PYTHON=sys.executable)
    (tmp_path / "package.json").write_text(json.dumps({"type": "module"}))
    run("npm", "install", "--offline", "--legacy-peer-deps", "--no-audit", *tmp_path.glob("*.tgz"), cwd=tmp_path)
    for name in ("react", "react-dom", "@types", "vite"):
        (tmp_path / "node_modules" / name).symlink_to(UI / "node_modules" / name)
    (tmp_path / "main.tsx").write_text(APPLICATION % tuple(record.model_dump_json() for record in records))
    (tmp_path / "index.html").write_text('<script type="module" src="main.tsx"></script>')
    tools = UI / "node_modules" / ".bin"
    run(tools / "tsc", "--noEmit", "--strict", "--jsx", "react-jsx", "--types", "vite/client", "main.tsx", cwd=tmp_path)
    run(tools / "vite", "build", cwd=tmp_path)

    await page.add_style_tag(path=next(tmp_path.glob("dist/assets/*.css")))
    await page.add_script_tag(path=next(tmp_path.glob("dist/assets/*.js")), type="module")
    await expect(page.get_by_role("region", name="Status of urgent")).to_contain_text("1 decision to review")
    await expect(page.get_by_role("button", name="Agree")).to_have_css("min-height", "44px")
    await expect(page.get_by_role("form")).to_contain_text("says yes, so as not to miss one (20% likely)")
    await page.get_by_role("radio", name="no").check()
    await page.keyboard.press("Enter")
    await expect(page).to_have_title("no")


@pytest.mark.parametrize("node", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_wheel_holds_the_built_ui_if_there_is_node_and_never_its_sources(tmp_path, node):
    made = shutil.ignore_patterns("node_modules", "static", "generated", "dist", "__pycache__")
    for name in ("cyclotron_actors", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=made)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=tmp_path, **{} if node else {"PATH": ""})
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert "cyclotron_actors/server/trace_export.py" in names
    assert ("cyclotron_actors/server/static/app.js" in names) is node
    assert not [name for name in names if "/ui/" in name]
