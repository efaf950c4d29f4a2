"""Times one job for jev-align, jev-eval, jev-col and a replay on Ray, against one instant loopback server.

The job is three yes/no questions about each of many distinct rows. The first run installs each peer from PyPI into an
environment of its own. A short trial picks each peer's fastest concurrency. The peers write nothing to disk and are
timed after their imports; the replay makes every decision durable, and is timed once its actors have started.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp

from cyclotron_actors import replay
from cyclotron_actors.domain.litellm_loader import OFFLINE

from . import harness

PEERS = {"jev-align": "0.1.6", "jev-eval": "1.2.0", "jev-col": "0.7.1"}
CONCURRENCIES = {"jev-align": (4, 8, 16, 64), "jev-eval": (1,), "jev-col": (4, 8, 16, 64)}
TRIAL_ITEMS = 600
COLD, WARM = "replay on Ray", "replay on a warm cache"


def installed(peer, folder):
    """The Python of the peer's environment."""
    home, uv = folder / f"{peer}-{PEERS[peer]}", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home], check=True)
    subprocess.run([*uv, "pip", "install", "--python", home, f"{peer}=={PEERS[peer]}"], check=True)
    return home / "bin" / "python"


def peer_environment(url, home):
    """All that a peer sees: none of the user's keys or settings, and no address but the server's."""
    keys = dict.fromkeys(("TYPESAFE_API_KEY", "JEV_API_KEY", "JEV_GATEWAY_API_KEY"), "dummy")
    urls = {"TYPESAFE_BASE_URL": url, "TYPESAFE_AI_BASE_URL": f"{url}/v1", "JEV_GATEWAY_URL": f"{url}/v1/systemone"}
    switches = ("JEVA_DISABLE_UPDATE_CHECK", "DO_NOT_TRACK", "HF_HUB_OFFLINE", "MLFLOW_DISABLE_TELEMETRY")
    return keys | urls | dict.fromkeys(switches, "1") | OFFLINE | {"HOME": home, "WANDB_MODE": "disabled"}


@asynccontextmanager
async def checked(url, name, items):
    """Fails unless the server was asked every question about `items` rows, each once."""
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        await session.delete("/stats")
        yield
        stats = await (await session.get("/stats")).json()
    # jev-col opens with one question of its own.
    extra = stats["hits_per_state"].pop('"warm up"', 0)
    found = (len(stats["hits_per_state"]), stats["answered"] - extra, stats["questions"] - extra)
    if found != (expected := (items, items, items * len(harness.TOPICS))):
        sys.exit(f"{name} did another job: the server counted {found} rows, requests and questions, not {expected}")


async def peer_rate(peer, python, concurrency, url, items):
    with TemporaryDirectory() as home:
        data = harness.write_rows(Path(home, "data.jsonl"), items)
        command = [python, "-I", Path(__file__).resolve().with_name("peers_job.py"), peer, data, str(concurrency)]
        async with checked(url, peer, items):
            seconds = subprocess.check_output(command, env=peer_environment(url, home), cwd=home, timeout=600)
    return items / float(seconds)


async def our_rates(url, items):
    """Yields a name, its items per second, and the seconds that starting and stopping Ray took beside that."""
    with TemporaryDirectory() as scratch:
        data, cache = harness.write_rows(Path(scratch, "data.jsonl"), items), Path(scratch, "cache")
        for name, asked in ((COLD, items), (WARM, 0)):
            async with checked(url, name, asked):
                started = time.perf_counter()
                definition = harness.definition(url, learning=False)
                report = await replay(definition, data, Path(scratch, name), cache=cache, max_requests=items)
                whole = time.perf_counter() - started
            if report.runs[0].items != items:
                sys.exit(f"{name} decided {report.runs[0].items} of {items} items: {report.runs[0].reason}")
            yield name, items / report.seconds, whole - report.seconds


async def main(items, rounds, environments):
    pythons, best, rates, starts = {peer: installed(peer, environments) for peer in PEERS}, {}, defaultdict(list), []
    with harness.server() as url:
        for peer, python in pythons.items():
            trials = {n: await peer_rate(peer, python, n, url, min(items, TRIAL_ITEMS)) for n in CONCURRENCIES[peer]}
            best[peer] = max(trials, key=trials.get)
            print(
                f"{peer}, by concurrency:", ", ".join(f"{n}: {rate:,.0f}/s" for n, rate in trials.items()), flush=True
            )
        for _ in range(rounds):
            # A peer that is far behind another is not timed again.
            for peer in [p for p in PEERS if not rates[p] or max(rates[p]) > max(rates[q][0] for q in PEERS) / 2]:
                rates[peer].append(await peer_rate(peer, pythons[peer], best[peer], url, items))
            async for name, rate, start in our_rates(url, items):
                rates[name].append(rate)
                starts.append(start)
    medians = {name: median(own) for name, own in rates.items()}
    fastest = max(PEERS, key=medians.get)
    print(f"\n{items:,} items | concurrency | rounds | median items/s | range | times {fastest}")
    for name, own in rates.items():
        figures = f"{medians[name]:,.0f} | {min(own):,.0f} to {max(own):,.0f} | {medians[name] / medians[fastest]:.2f}"
        print(f"{name} {PEERS.get(name, '')}".strip(), best.get(name, 64), len(own), figures, sep=" | ")
    print(f"A warm cache is {medians[WARM] / medians[COLD]:.1f} times as fast as a cold one.")
    print(f"Starting and stopping Ray and the actors took another {median(starts):.1f} s a replay.")


if __name__ == "__main__":
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--environments", type=Path, default=caches / "cyclotron-actors" / "peers")
    given = parser.parse_args()
    asyncio.run(main(given.items, given.rounds, given.environments.resolve()))
