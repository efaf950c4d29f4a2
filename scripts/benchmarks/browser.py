"""Wall time in Chromium: opening and panning a long run, live and exported, and going from a label to the next item.

Run `python -m scripts.benchmarks.browser FOLDER` after scripts/build-ui. The run and its export are kept in FOLDER.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from cyclotron_actors import CyclotronDefinition, sample
from cyclotron_actors.datafiles import read_items
from cyclotron_actors.jobs.replay import replay
from cyclotron_actors.server.assets import built_ui
from cyclotron_actors.server.trace_export import export_trace
from cyclotron_actors.store.snapshot import write_snapshot
from tests.support.api import Api, server_process
from tests.support.browser import button, launched, opened_page, visit

OPENINGS, FRAMES, LABELS = 5, 180, 60
# Each of these ends once the frame that shows the change has been drawn.
PAINTED = "const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
OPENED = f"""async () => {{ {PAINTED}
    const ready = () => document.querySelector(".trend[d^=M]") && document.querySelector(".inspector .item");
    while (!ready()) await painted();
    await painted();
    return performance.now();
}}"""
PAN = """async (frames) => {
    const lanes = document.querySelector(".lanes"), gaps = [], views = new Set();
    let last = await new Promise(requestAnimationFrame);
    while (gaps.length < frames) {
        lanes.dispatchEvent(new WheelEvent("wheel", {deltaX: -6, bubbles: true, cancelable: true}));
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last), views.add(lanes.ariaLabel), last = now;
    }
    return [gaps, views.size];
}"""
NEXT_ITEM = f"""async () => {{ {PAINTED}
    const shown = () => document.querySelector("[data-item]")?.textContent, before = shown(), start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {{key: "Enter", bubbles: true}}));
    do await painted(); while (!shown() || shown() === before);
    return performance.now() - start;
}}"""


def long_stream(definition, count):
    """The sample's messages again and again, each made distinct."""
    rows, chance = list(read_items(sample.DATA, definition)), random.Random(0)
    for number in range(count):
        row = chance.choice(rows)
        values = row.values | {"text": f"{row.values['text']} (ticket {number})"}
        yield row.model_copy(update={"id": str(number), "values": values})


def show(name, times):
    print(f"{name}: median {statistics.median(times):.0f} ms, 95% {sorted(times)[int(len(times) * 0.95)]:.0f} ms")


async def explore(page, name, url):
    openings = []
    for _ in range(OPENINGS):
        await page.goto("about:blank")
        await page.goto(url, wait_until="commit")
        openings.append(await page.evaluate(OPENED))
    show(f"{name}, opening", openings)
    await button(page, "Zoom in").click()
    gaps, views = await page.evaluate(PAN, FRAMES)
    assert views > FRAMES / 2, "the timeline did not move"
    show(f"{name}, a frame while panning a third of the run", gaps)


async def label(page, api, definition):
    await visit(page, api, f"run={await api.start_run(definition, list(long_stream(definition, 2 * LABELS)))}")
    await page.locator("[data-item]").wait_for()
    times = []
    for _ in range(LABELS):
        await page.keyboard.press("a")
        await asyncio.sleep(0.25)
        times.append(await page.evaluate(NEXT_ITEM))
    show("label to next item, four labels a second", times)


async def main(folder, items, runtime):
    definition = CyclotronDefinition.load(sample.CONFIG).with_settings({"model.provider": "simulated"})
    run, file = folder / "run", folder / "trace.html"
    if not run.exists():
        await replay(definition, list(long_stream(definition, items)), run, runtime="inline")
    if not file.exists() or file.stat().st_mtime < (built_ui() / "app.js").stat().st_mtime:
        start = time.perf_counter()
        await export_trace(run, file)
        print(f"export: {time.perf_counter() - start:.0f} s, {file.stat().st_size / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as scratch, server_process(scratch, "--runtime", runtime) as (_, link):
        write_snapshot(run, archive := Path(scratch, "run.zip"))
        async with Api(link["url"], link["token"]) as api, launched() as browser, opened_page(browser) as page:
            with archive.open("rb") as data:
                recorded = await api.do("importSnapshot", "id", name="long", upload=await api.upload("run.zip", data))
            await explore(page, "exported file", file.resolve().as_uri())
            await explore(page, "server", f"{link['link']}&run={recorded['id']}")
            await label(page, api, definition)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--runtime", choices=["ray", "inline"], default="ray")
    asyncio.run(main(**vars(parser.parse_args())))
