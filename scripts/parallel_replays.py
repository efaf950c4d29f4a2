"""A driver that replays one data file with several configs and seeds at once, and ranks the configs."""

import argparse
import asyncio
import sys
from pathlib import Path

from cyclotron_actors import CyclotronDefinition, replay


async def main(configs: list[Path], data: Path, out: Path, **options) -> bool:
    definitions = {config.stem: CyclotronDefinition.load(config) for config in configs}
    report = await replay(definitions, data, out, shuffle=True, **options)
    for variant in sorted((v for v in report.comparison if v.overall), key=lambda v: -v.overall.macro_f1.mean):
        mean, (low, high) = variant.overall.macro_f1.mean, variant.overall.macro_f1.interval
        print(f"{variant.name}: macro-F1 {mean:.1%} ({low:.1%} to {high:.1%}) over {variant.finished} seeds")
    print(f"{report.requests:,} requests in {report.seconds:.1f} s. Learning curves: {report.picture}")
    for run in (unfinished := [run for run in report.runs if run.state != "done"]):
        print(f"{run.name} {run.state}: {run.reason}", file=sys.stderr)
    return not unfinished


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--address", help="an existing Ray cluster; by default, a private one")
    parser.add_argument("--home", dest="homes", action="append", default=[], help="a node to deal stores out to")
    parser.add_argument("--max-requests", type=int)
    parser.add_argument("--max-optimizer-calls", type=int)
    sys.exit(not asyncio.run(main(**vars(parser.parse_args()))))
