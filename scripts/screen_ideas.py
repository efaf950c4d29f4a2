"""A driver that screens a file of ideas, and can hand the winners to a hosted cyclotron's gate."""

import argparse
import asyncio
import sys
from pathlib import Path

from cyclotron_actors import Cluster, CyclotronDefinition, screen


async def main(config: Path, data: Path, ideas: Path, out: Path, submit_to: str | None, **options) -> str | None:
    report = await screen(CyclotronDefinition.load(config), data, ideas, out, **options)
    for idea in report.ideas:
        print(f"{idea.name}: {idea.verdict} after {idea.items:,} items")
    print(f"{report.requests:,} requests. Winner: {report.winner or 'none'}")
    if submit_to:
        async with Cluster.connect(options["address"]) as cluster:
            cyclotron = await cluster.get(submit_to)
            for winner in report.winners:
                print(f"Submitted {winner.name} to {submit_to} as {await cyclotron.submit_idea(**winner.model_dump())}")
    return report.reason


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "data", "ideas"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--address", help="an existing Ray cluster; by default, a private one")
    parser.add_argument("--submit-to", metavar="NAME", help="a cyclotron that the cluster at --address hosts")
    parser.add_argument("--max-requests", type=int)
    arguments = parser.parse_args()
    if arguments.submit_to and not arguments.address:
        parser.error("--submit-to needs --address")
    sys.exit(asyncio.run(main(**vars(arguments))))
