"""How much the head learns from a number of labels, beside logistic regression given the same ones.

    python -m scripts.benchmarks.labels DATA_FOLDER [--shuffles 15] [--replay]

Every label given counts, though the head never trains on holdout ones and the baselines train on all.
`--replay` measures the last 500 items of a replay, each decided before its label is known, beside the raw answer.
"""

import argparse
import gzip
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.items import Item, text_key, text_of
from cyclotron_actors.learning.blocks import raw_probabilities
from cyclotron_actors.learning.fitting import fit_head
from cyclotron_actors.learning.head import Head
from cyclotron_actors.learning.lag import effect_at
from cyclotron_actors.learning.metrics import Tally
from cyclotron_actors.learning.partitions import partition_of
from cyclotron_actors.learning.text import text_features
from cyclotron_actors.learning.training import TrainingSet, class_descriptions, next_refit
from cyclotron_actors.providers.local import LocalProvider

CONFIGS = Path(__file__).parents[2] / "configs"
TASKS = ["clinc_routing", "banking77", "nlupp_banking", "review_nudging", "review_software"]
REPLAYED = ["clinc_routing", "nlupp_banking", "review_nudging"]
TEST_ITEMS = 800


@dataclass
class Task:
    """One classifier on one data set, answered by the local model."""

    classifier: object
    texts: np.ndarray
    keys: np.ndarray
    embeddings: np.ndarray
    labels: np.ndarray
    answers: list
    descriptions: list
    description_embeddings: np.ndarray

    def trainable(self, order, seed):
        """The positions in `order` whose labels a head may use."""
        return np.flatnonzero([partition_of(self.keys[row], at, seed) != "holdout" for at, row in enumerate(order)])

    def fit(self, rows, seed, weights=None):
        classes = len(self.classifier.labels)
        training = TrainingSet(
            classes=classes,
            positive=self.classifier.positive_indices,
            labels=self.labels[rows],
            weights=weights or np.ones(len(rows)),
            groups=self.keys[rows],
            widths=[classes],
            answers=[self.answers[row] for row in rows],
            texts=self.texts[rows],
            embeddings=self.embeddings[rows],
            descriptions=self.descriptions,
            description_embeddings=self.description_embeddings,
            seed=seed,
        )
        return Head.from_bytes(fit_head(training))

    def decide(self, head, rows):
        features = text_features(self.texts[rows], self.embeddings[rows])
        probabilities = head.predict([self.answers[row] for row in rows], features)
        return head.choose(probabilities), probabilities

    def score(self, rows, chosen, probabilities=None):
        """Macro-F1 in points, and ECE."""
        tally = Tally(len(self.classifier.labels))
        tally.add(self.labels[rows], chosen, probabilities)
        figures = tally.figures()
        return 100 * figures["macro_f1"], figures["ece"]

    def baseline(self, features, train, test):
        model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
        return self.score(test, model.fit(features[0], self.labels[train]).predict(features[1]))[0]

    def tf_idf(self, train, test):
        words = TfidfVectorizer(sublinear_tf=True)
        return self.baseline((words.fit_transform(self.texts[train]), words.transform(self.texts[test])), train, test)


def load(folder, name):
    definition, provider = CyclotronDefinition.load(CONFIGS / f"{name}.toml"), LocalProvider()
    with gzip.open(folder / f"{name}.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    states = [definition.state_of(Item(id=row["id"], values=row["values"])) for row in rows]
    texts, keys = (
        np.array([text_of(state) for state in states], object),
        np.array([text_key(s) for s in states], object),
    )
    embeddings = provider.encoder.embed(texts)
    for classifier in definition.classifiers:
        questions = classifier.questions(classifier.context)
        descriptions = class_descriptions(classifier.labels, classifier.criteria)
        labels = np.array([classifier.labels.index(row["labels"][classifier.id]) for row in rows])
        answers = [provider.answer(state, questions).answers for state in states]
        yield Task(
            classifier, texts, keys, embeddings, labels, answers, descriptions, provider.encoder.embed(descriptions)
        )


def by_labels(task, seed):
    order = np.random.default_rng(seed).permutation(len(task.labels))
    early, late, train = order[-TEST_ITEMS:], order[1500:][-TEST_ITEMS:], order[:1500]
    figures = {}
    for given, test in ((200, early), (1500, late)):
        started = time.process_time()
        head = task.fit(order[task.trainable(order[:given], seed)], seed)
        figures[f"fit seconds {given}"] = time.process_time() - started
        figures[f"head F1 {given}"], figures[f"head ECE {given}"] = task.score(test, *task.decide(head, test))
    vectors = task.embeddings[train].astype(float), task.embeddings[late].astype(float)
    return figures | {
        "TF-IDF F1 400": task.tf_idf(order[:400], early),
        "TF-IDF F1 1500": task.tf_idf(train, late),
        "embedding F1 1500": task.baseline(vectors, train, late),
    }


def by_replay(task, seed):
    order = np.random.default_rng(seed).permutation(len(task.labels))
    positions, last = task.trainable(order, seed), np.arange(len(order))[-500:]
    refits = [next_refit(0)]
    while (due := next_refit(refits[-1])) <= len(positions):
        refits.append(due)
    serving = np.searchsorted([effect_at(int(positions[count - 1]) + 1, 1024) for count in refits], last, "right") - 1
    parts = [
        task.decide(task.fit(order[positions[: refits[refit]]], seed), order[last[serving == refit]])
        for refit in np.unique(serving)
    ]
    f1, ece = task.score(order[last], *map(np.concatenate, zip(*parts, strict=True)))
    raw = raw_probabilities([task.answers[row][0] for row in order[last]], len(task.classifier.labels))
    return {"raw F1": task.score(order[last], raw.argmax(axis=1))[0], "head F1": f1, "head ECE": ece}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--shuffles", type=int, help="by default 15, or 3 with --replay")
    parser.add_argument("--replay", action="store_true")
    arguments = parser.parse_args()
    measure, names, shuffles = (by_replay, REPLAYED, 3) if arguments.replay else (by_labels, TASKS, 15)
    for name in names:
        runs = [
            measure(task, seed) for task in load(arguments.data, name) for seed in range(arguments.shuffles or shuffles)
        ]
        means = {figure: round(float(np.mean([run[figure] for run in runs])), 3) for figure in runs[0]}
        print(json.dumps({"task": name} | means), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
