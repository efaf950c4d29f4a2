"""Any sequence of calls leaves a cyclotron agreeing with a few dictionaries."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cyclotron_actors import Cyclotron, InvalidInput
from tests.support.tasks import make_definition, make_items

ITEMS = {item.id: item for item in make_items(5)}
NAMES = ("urgent", "billing")
labels = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["yes", "no", None]), min_size=1)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.moves, self.stack = Path(tempfile.mkdtemp()), 0, ExitStack()
        self.decisions = {}
        self.said = {}  # By item and classifier: a label, or None where it was closed.
        self.reviews = []
        self.undone = 0
        self.reopen()

    def teardown(self):
        self.stack.close()
        shutil.rmtree(self.root)

    @rule()
    def reopen(self):
        self.stack.close()
        opening = Cyclotron.open(self.root / str(self.moves), make_definition(2), runtime="inline", review_program=None)
        self.cyclotron = self.stack.enter_context(opening)

    @rule()
    def move(self):
        self.cyclotron.snapshot(self.root / "snapshot.zip")
        self.moves += 1
        Cyclotron.restore(self.root / "snapshot.zip", self.root / str(self.moves))
        self.reopen()

    @rule(item=st.sampled_from(sorted(ITEMS)))
    def decide(self, item):
        if not all((item, name) in self.said for name in NAMES):
            decision = self.cyclotron.decide(ITEMS[item])
            assert self.decisions.setdefault(item, decision) == decision

    @precondition(lambda self: self.decisions)
    @rule(data=st.data(), given=labels)
    def review_or_correct(self, data, given):
        item = data.draw(st.sampled_from(sorted(self.decisions)))
        review = self.cyclotron.review(self.decisions[item].decision_id, given, review_id=f"r{len(self.reviews)}")
        assert set(review.corrects) == {n for n in given if self.said.get((item, n)) not in (None, given[n])}
        self.reviews.append(review)
        self.said |= {(item, name): label for name, label in given.items()}

    @precondition(lambda self: self.reviews)
    @rule(data=st.data())
    def send_again(self, data):
        review = data.draw(st.sampled_from(self.reviews))
        assert self.cyclotron.review(review.decision_id, review.labels, review_id=review.review_id) == review

    @precondition(lambda self: self.decisions)
    @rule(data=st.data())
    def undo(self, data):
        item = data.draw(st.sampled_from(sorted(self.decisions)))
        if names := {name for name in NAMES if (item, name) in self.said}:
            assert set(self.cyclotron.undo_review(self.decisions[item].decision_id)) == names
            self.said = {key: label for key, label in self.said.items() if key[0] != item}
            self.undone += 1
        else:
            with pytest.raises(InvalidInput):
                self.cyclotron.undo_review(self.decisions[item].decision_id)

    @invariant()
    def agrees(self):
        stored = {(item.id, name): label for item in self.cyclotron.labels() for name, label in item.labels.items()}
        assert stored == {key: label for key, label in self.said.items() if label}
        for name in NAMES:
            status = self.cyclotron.status(name)
            assert status.pending.decisions_awaiting_review == sum((i, name) not in self.said for i in self.decisions)
            assert status.alignment.labels == sum(key[1] == name for key in stored)
        types = [event.type for event in self.cyclotron.subscribe()]
        assert [*map(types.count, ("decision", "review", "undo"))] == [
            len(self.decisions),
            len(self.reviews),
            self.undone,
        ]
        assert self.cyclotron.usage().requests == len(self.decisions)


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=20, stateful_step_count=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
