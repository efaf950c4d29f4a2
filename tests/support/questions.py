"""An item and questions that the provider tests share."""

from cyclotron_actors.domain.questions import Example, Question

STATE = {"text": 'Checkout is down for everyone: an "outage" since 9:00 ☹', "orders": [1, {"paid": False}]}
PLAIN = Question(instructions="Does it mention an outage?", labels=("yes", "no"))
RICH = Question(
    instructions="Which team should take it?",
    labels=("billing", "tech", "other"),
    criteria={"billing": "invoices and charges"},
    rubric="An outage or a crash goes here.",
    rubric_label="tech",
    examples=(Example(item_id="e1", values={"text": "Lovely weather"}, label="other"),),
    current_datetime="2027-01-02T09:00:00Z",
)


def with_labels(count):
    return Question(instructions="Which?", labels=tuple(f"l{index}" for index in range(count)))


async def answers_of(provider, state, questions):
    """Ask as a caller must: split, then one request for each group."""
    replies = [await provider.ask(state, group) for group in provider.split(state, questions)]
    return [answer for reply in replies for answer in reply.answers]
