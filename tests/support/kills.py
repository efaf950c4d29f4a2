"""Finds the processes of this process's own actors, to kill them."""

import os
import signal

ROLES = ("coordinator", "wheel", "cache", "ceiling")


async def pids_of(role):
    import ray

    named = [actor for actor in ray.util.list_named_actors(all_namespaces=True) if actor["name"].startswith(f"{role}/")]
    return [await ray.get_actor(**actor).__ray_call__.remote(lambda _: os.getpid()) for actor in named]


async def kill(role, generator):
    os.kill(generator.choice(await pids_of(role)), signal.SIGKILL)
