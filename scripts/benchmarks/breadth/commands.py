"""The commands that need no cluster. Each is a new process, so its time includes starting Python, and Ray."""

from cyclotron_actors.cli import main

QUICK = ("--help", "status")


def names():
    return main.commands.keys() - {"cluster", "actors", "serve"}


def measure(tasks, timer, runtime):
    data, where = "config.toml data.jsonl", f"--runtime {runtime}"
    lines = {
        "--help": "",
        "init": "data.jsonl",
        "replay --dry-run": f"{data} --out run",
        "review --dry-run": f"{data} --store reviewed",
        "replay": f"{data} --out run {where}",
        "decide": f"{data} --store decided {where}",
        "screen": f"{data} --ideas ideas.toml --out screened {where}",
        "compare --dry-run": "run",
        "compare": f"run {where}",
        "status": "--store run",
        "trace": "--store run --out trace.html",
        "snapshot": "--store run --out run.zip",
        "restore": "run.zip --store restored",
        "import": "items data.jsonl --config config.toml --workspace imported",
        "export labels": "--store run --out labels.csv",
        "export decisions": "--store run --out decisions.csv",
    }
    once = {"demo": where, "replay --seeds 2 --limit 100": f"{data} --out seeds {where}"}
    for task in timer.each(tasks):
        for name, rest in (lines | once if task is tasks[0] else lines).items():
            with timer(name):
                task.command(f"{name} {rest}")
    return timer.seconds
