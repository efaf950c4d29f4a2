"""A driver that checks a cluster's health without waking anything. Its exit status is 1 if something needs a look."""

import argparse
import sys
from collections import Counter

from cyclotron_actors import Cluster


def main(address: str | None, deadline: float) -> bool:
    with Cluster.connect(address) as cluster:
        status = cluster.status(deadline)
    hosted = status.cyclotrons or ()
    print("Actors:", dict(Counter(actor.role for actor in status.actors)))
    print("Hosted:", dict(Counter(each.state for each in hosted)))
    troubles = [f"the node {node.name} is down" for node in status.nodes if not node.alive]
    troubles += [f"{actor.name} is {actor.state}" for actor in status.actors if actor.state in ("stuck", "dead")]
    troubles += [
        f"{each.name} has used up its {limit}" for each in hosted for limit, left in each.budget_left if left == 0
    ]
    troubles += ["the registry does not answer"] * (status.cyclotrons is None)
    print("\n".join(troubles) or "All is well.")
    return bool(troubles)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="by default, the cluster from `cyclotron cluster start`")
    parser.add_argument("--deadline", type=float, default=2, help="seconds until a silent actor counts as stuck")
    sys.exit(main(**vars(parser.parse_args())))
