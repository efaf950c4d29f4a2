"""What the timing benchmarks share: the job, and a loopback server in a process of its own."""

import json
import random
import subprocess
import sys
from contextlib import contextmanager

from cyclotron_actors import CyclotronDefinition

TOPICS = ("outage", "invoice", "contract")
WORDS = [f"{stem}{number}" for stem in ("acc", "pay", "login", "ship") for number in range(500)]


def rows(count, seed=0, characters=470):
    """Distinct texts, with a yes/no label for each topic."""
    generator = random.Random(seed)
    for number in range(count):
        present = [topic for topic in TOPICS if generator.random() < 0.4]
        text = " ".join([f"ticket {seed} {number}", *present, *generator.choices(WORDS, k=characters // 6)])
        labels = {topic: "yes" if topic in present else "no" for topic in TOPICS}
        yield {"id": f"{seed}-{number}", "values": {"text": text[:characters]}, "labels": labels}


def write_rows(path, count):
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows(count))
    return path


def definition(url, learning, concurrency=64):
    return CyclotronDefinition(
        id="benchmark",
        model={"provider": "systemone", "base_url": url, "concurrency": concurrency},
        optimizer={"transport": "none"},
        learning={"enabled": learning},
        classifiers=[{"id": t, "question": f"Does it mention {t}?", "labels": ["yes", "no"]} for t in TOPICS],
    )


@contextmanager
def server(latency_ms=0):
    """Yields the base URL."""
    module = "cyclotron_actors.providers.simulated_server"
    command = [sys.executable, "-m", module, "--instant", "--latency-ms", str(latency_ms)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
