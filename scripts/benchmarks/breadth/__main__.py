"""Times every command, Python call and GraphQL field on a usual task and on four much larger ones.

Run `python -m scripts.benchmarks.breadth` after scripts/build-ui. It fails if a command, method or field goes untimed.
The model is the simulated one, so the figures are the product's own time. They say nothing of quality.
A whole replay is the same work through any interface, so only the command does one on every shape.
"""

import argparse
import compileall
import re
import tempfile
from multiprocessing import get_context
from pathlib import Path

import cyclotron_actors

from . import calls, cluster, commands, fields
from .task import SHAPES, Task, Timer

PARTS = {"cli": commands, "python": calls, "graphql": fields, "cluster": cluster}


def measure(part, tasks, options):
    seconds = PARTS[part].measure(tasks, Timer(options.cpu), options.runtime)
    untimed = [name for name in PARTS[part].names() if not any(f"{row} ".startswith(f"{name} ") for row in seconds)]
    assert not untimed, f"not timed: {untimed}"
    show(part, seconds, [task.shape for task in tasks], options.least)


def show(part, seconds, shapes, least):
    slowest = sorted(seconds.items(), key=lambda row: -max(row[1].values()))
    shown = {f"`{name}`": row for name, row in slowest if max(row.values()) >= least or name in commands.QUICK}
    if rest := [row for name, row in slowest if f"`{name}`" not in shown]:
        shown[f"the slowest of {len(rest)} more"] = {shape: max(row.get(shape, 0) for row in rest) for shape in shapes}
    print(f"\n| {part}, seconds | {' | '.join(shapes)} |\n|---|{'---:|' * len(shapes)}")
    for name, row in shown.items():
        print(f"| {name} | {' | '.join(f'{row[shape]:.2f}' if shape in row else '' for shape in shapes)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=300, help="in the usual task")
    parser.add_argument("--runtime", choices=["ray", "inline"], default="ray", help="the cluster part is always on Ray")
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--least", type=float, default=0.5, help="rows that stay under this many seconds are merged")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine; use it with inline")
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the stores, to profile them or to run another part"
    )
    options = parser.parse_args()
    # As in an installed copy, even where Python is told to write no bytecode.
    compileall.compile_dir(cyclotron_actors.__path__[0], rx=re.compile("node_modules"), quiet=2)
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [
            Task(Path(options.keep or scratch).resolve(), shape, options.items) for shape in options.shape or SHAPES
        ]
        for part in options.part or PARTS:
            # Each part has a process of its own, as a process joins one Ray.
            (process := get_context("fork").Process(target=measure, args=(part, tasks, options))).start()
            process.join()
            assert not process.exitcode, f"the {part} part failed"


if __name__ == "__main__":
    main()
