"""CPU time per row and peak memory of the data-file readers, beside a loop that only parses the JSON.

python -m scripts.benchmarks.datafiles [--rows 1000000]
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import orjson

from cyclotron_actors import sample
from cyclotron_actors.datafiles import check_file, read_items, write_rows
from cyclotron_actors.domain.definition import CyclotronDefinition

LINE_LENGTH = 470


def rows(count):
    prose = " ".join(item.values["text"] for item in read_items(sample.DATA))
    generator = random.Random(0)
    for _ in range(count):
        labels = {"urgent": generator.choice(["yes", "no"]), "team": generator.choice(["billing", "sales"])}
        row = {"id": f"{generator.getrandbits(64):x}", "values": {"subject": "Question", "text": ""}, "labels": labels}
        start = generator.randrange(len(prose) - LINE_LENGTH)
        row["values"]["text"] = prose[start : start + LINE_LENGTH - len(orjson.dumps(row))]
        yield row


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count = parser.parse_args().rows
    definition = CyclotronDefinition.load(sample.CONFIG)
    with tempfile.TemporaryDirectory() as folder:
        lines, table = Path(folder, "items.jsonl"), Path(folder, "items.csv")
        write_rows(lines, rows(count))
        write_rows(table, rows(count))
        print(f"{count:,} rows; peak memory before reading: {peak_megabytes():.0f} MB")
        with lines.open("rb") as file:
            cases = {
                "orjson alone": lambda: deque(map(orjson.loads, file), 0),
                "read_items, JSON Lines": lambda: deque(read_items(lines, definition), 0),
                "read_items, CSV": lambda: deque(read_items(table, definition), 0),
                "check_file, JSON Lines": lambda: check_file(lines, definition),
            }
            for name, run in cases.items():
                start = time.process_time()
                run()
                microseconds = (time.process_time() - start) / count * 1e6
                print(f"{name:24} {microseconds:5.1f} µs of CPU per row, peak memory {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
