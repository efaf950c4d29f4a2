"""Brings a store to the definition that it is opened with. Labels and decisions are never lost by that."""

from __future__ import annotations

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.events import DefinitionChanged
from ..domain.questions import Context
from ..domain.record import hash_json
from ..store.history import read_histories
from ..store.store import LATEST, Store
from ..store.transaction import Transaction
from .books import Books
from .wheel import Transition
from .wheels import Wheels


async def adopt_definition(books: Books, wheels: Wheels) -> None:
    """A classifier gets a new version, and a new head, only if what it is asked or who answers has changed."""
    store, new, identity = books.store, books.definition, books.wiring.provider.identity
    saved, answerer = await store.saved("definition"), await store.saved("provider")
    old = CyclotronDefinition.model_validate_json(saved) if saved else None
    if old == new and answerer == identity:
        return
    same = old is not None and old.fingerprint == new.fingerprint and answerer == identity
    _check(books, old, new, same)
    async with books.transaction() as transaction:
        transaction.save("definition", body := new.model_dump_json())
        transaction.save("provider", identity)
        if same:
            return
        transitions: dict[str, list[Transition]] = {}
        all_change = old is not None and (answerer, _features(old)) != (identity, _features(new))
        for classifier in new.classifiers:
            # A retired classifier keeps its records, and picks up from them if it returns.
            before = await store.saved(f"classifier:{classifier.id}")
            transaction.save(f"classifier:{classifier.id}", classifier.model_dump_json())
            active = books.portfolios[classifier.id].active
            if not before:
                transaction.rows["versions"].append((classifier.id, 1, active.model_dump_json()))
                continue
            was = ClassifierDefinition.model_validate_json(before)
            returning = old is not None and classifier.id not in [c.id for c in old.classifiers]
            if all_change or returning or was.questions(was.context) != classifier.questions(classifier.context):
                transaction.save(_context_key(was), active.context.model_dump_json())
                learned = (
                    await _learned_under(store, classifier) if _context_key(classifier) != _context_key(was) else None
                )
                transitions[classifier.id] = [
                    ("redefine", (learned or _carried_over(was, classifier, active.context),))
                ]
        _end_jobs(books, transaction, set(transitions))
        await _stop_awaiting_retired(books, transaction)
        if all_change:
            books.checkpoint.model = books.checkpoint.model if answerer == identity else ""
            transaction.forget_embeddings()
        books.checkpoint.edition += 1
        blob, summary = transaction.keep_blob(body.encode()), _summary(old, new, list(transitions))
        transaction.log(DefinitionChanged(edition=books.checkpoint.edition, definition=blob, summary=summary))
        await wheels.apply(transaction, transitions)


def _check(books: Books, old: CyclotronDefinition | None, new: CyclotronDefinition, same: bool) -> None:
    if not old or not books.checkpoint.position:
        return
    where = books.wiring.directory
    if old.id != new.id:
        raise InvalidInput(f"{where} holds the cyclotron {old.id!r}, not {new.id!r}; use another folder")
    if not same and not books.wiring.editions:
        raise InvalidInput(f"{where} was begun with another config or model; give the same one, or use another folder")
    if old.seed != new.seed:
        raise InvalidInput(f"{where} was partitioned with seed {old.seed}; keep that seed, or use another folder")


def _features(definition: CyclotronDefinition) -> object:
    return definition.fields, definition.learning.text_features, definition.learning.embeddings


def _carried_over(was: ClassifierDefinition, now: ClassifierDefinition, learned: Context) -> Context:
    """What the user has edited replaces what was learned. The rest stays, as far as its labels do."""
    edited = {name: value for name, value in now.context if value != getattr(was.context, name)}
    criteria = {label: text for label, text in learned.criteria.items() if label in now.labels}
    examples = tuple(example for example in learned.examples if example.label in now.labels)
    return learned.model_copy(update={"criteria": criteria, "examples": examples} | edited)


def _context_key(classifier: ClassifierDefinition) -> str:
    asked = [question.key for question in classifier.questions(classifier.context)]
    return f"context:{classifier.id}:{hash_json(asked)}"


async def _learned_under(store: Store, classifier: ClassifierDefinition) -> Context | None:
    """The context that served when this definition was last left, less the examples that were corrected since."""
    if not (saved := await store.saved(_context_key(classifier))):
        return None
    context = Context.model_validate_json(saved)
    histories = await read_histories(store, [example.item_id for example in context.examples])
    standing = {(key[0], each.classifier, each.label) for key, history in histories.items() for each in history.labels}
    examples = tuple(each for each in context.examples if (each.item_id, classifier.id, each.label) in standing)
    return context.model_copy(update={"examples": examples})


async def _stop_awaiting_retired(books: Books, transaction: Transaction) -> None:
    """Nobody can review for a retired classifier, so its open decisions would never leave the queue."""
    if any(count and name not in books.portfolios for name, count in books.checkpoint.awaiting.items()):
        for decision in await books.store.decisions_awaiting(-1, LATEST):
            before = (decision.awaiting or "").split()
            transaction.set_awaiting(decision.position, before, [name for name in before if name in books.portfolios])


def _end_jobs(books: Books, transaction: Transaction, redefined: set[str]) -> None:
    for classifier, kind in list(books.jobs):
        if classifier in redefined or classifier not in books.portfolios:
            del books.jobs[classifier, kind]
            transaction.end_job(classifier, kind)


def _summary(old: CyclotronDefinition | None, new: CyclotronDefinition, redefined: list[str]) -> str:
    if old is None:
        return "the cyclotron was created"
    before, after = [c.id for c in old.classifiers], [c.id for c in new.classifiers]
    changes = {
        "added": [name for name in after if name not in before],
        "retired": [name for name in before if name not in after],
        "redefined": redefined,
    }
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names) or "settings changed"
