"""Does the benchmark's job with one peer, in that peer's own environment, and prints the seconds that it took.

    python peers_job.py PEER DATA CONCURRENCY

Each function imports its peer and prepares the input, untimed. What it returns is timed, and counts the rows answered.
"""

import json
import math
import sys
import time
from pathlib import Path


def jev_align(rows, questions, concurrency):
    import typesafe_sdk  # noqa: F401 (it would be imported inside the timed call)
    from jev_align.jev import TypeSafeJevEvaluator
    from jev_align.models import MultilabelTaskSpec, Story

    labels = {name: {"true_criteria": asked, "false_criteria": "no"} for name, asked in questions.items()}
    task = MultilabelTaskSpec(instructions="Label it.", labels=labels)
    stories = [Story(id=row["id"], row_number=number, fields=row["values"]) for number, row in enumerate(rows)]
    return lambda: len(TypeSafeJevEvaluator(concurrency=concurrency).evaluate_many(task, stories))


def jev_eval(rows, questions, _):
    """Its library call without a cache file, which is faster than its command."""
    from jev_eval.cache import run
    from jev_eval.dataset import LabeledRow, noul
    from jev_eval.provider import provider_from_env

    labelled = [LabeledRow(row["values"], {name: row["labels"][name] == "yes" for name in questions}) for row in rows]
    asked = {name: noul(text) for name, text in questions.items()}
    return lambda: (
        sum(record["answer"] is not None for record in run(labelled, asked, provider_from_env())) // len(asked)
    )


def jev_col(rows, questions, concurrency):
    """Without its cache and its project file, which slow it."""
    import jcol
    import polars

    table = polars.DataFrame([row["values"] for row in rows])
    columns = [{"name": name, "kind": "binary", "definition": asked} for name, asked in questions.items()]
    codebook = {"version": 1, "inputs": ["text"], "columns": columns}
    options = {"api": "gateway", "concurrency": concurrency, "budget": math.inf, "cache": False}
    return lambda: min(jcol.annotate(table, codebook, **options).metadata["filled"].values())


if __name__ == "__main__":
    peer, data, concurrency = sys.argv[1:]
    rows = [json.loads(line) for line in Path(data).read_text().splitlines()]
    questions = {topic: f"Does it mention {topic}?" for topic in rows[0]["labels"]}
    job = {"jev-align": jev_align, "jev-eval": jev_eval, "jev-col": jev_col}[peer](rows, questions, int(concurrency))
    started = time.perf_counter()
    answered = job()
    print(time.perf_counter() - started)
    sys.exit(answered != len(rows) and f"{peer} answered {answered} of {len(rows)} rows")
