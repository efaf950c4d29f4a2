"""A driver that hosts a cyclotron per team from one config, and teaches each the same first labels. They outlive it."""

import argparse
import asyncio
from pathlib import Path

from cyclotron_actors import Cluster, CyclotronDefinition, read_items


async def main(config: Path, names: list[str], labels: Path | None, address: str | None, home: str | None, **limits):
    definition = CyclotronDefinition.load(config)
    items = list(read_items(labels, definition)) if labels else []
    limits = {name: most for name, most in limits.items() if most is not None}
    async with Cluster.connect(address) as cluster:
        for name in names:
            hosted = await cluster.host(name, definition, home=home, **limits)
            if items:
                # The cache is shared, so each answer is paid for once, however many cyclotrons need it.
                await (await cluster.get(name)).replay(items)
                await cluster.sleep(name)
            spent = (await cluster.account(name)).usage
            print(f"{name} is hosted on {hosted.home}; it has made {spent.requests:,} requests")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--labels", type=Path, help="a data file to learn from")
    parser.add_argument("--address", help="by default, the cluster from `cyclotron cluster start`")
    parser.add_argument("--home", help="the node for the stores; by default, the head")
    parser.add_argument("--max-requests", type=int, help="a standing limit for each")
    parser.add_argument("--max-optimizer-calls", type=int, help="a standing limit for each")
    asyncio.run(main(**vars(parser.parse_args())))
