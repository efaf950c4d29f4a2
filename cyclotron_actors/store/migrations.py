"""The formats of the four files. A released migration never changes: add another after it."""

STORE = [
    """
    -- The log. Every other table is an index of it, a checkpoint, or content that it refers to.
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, type TEXT NOT NULL, at REAL NOT NULL, position INTEGER NOT NULL,
        classifier TEXT, body TEXT NOT NULL);
    CREATE INDEX rare_events ON events (type, classifier, seq) WHERE type NOT IN ('decision', 'review');

    CREATE TABLE items (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, content TEXT NOT NULL, embedding BLOB);

    -- The answers that this store used: for the decision at `position`, or for learning where that is -1.
    CREATE TABLE answers (
        id INTEGER PRIMARY KEY, item INTEGER NOT NULL, position INTEGER NOT NULL, model TEXT NOT NULL,
        body TEXT NOT NULL);
    CREATE INDEX answers_by_item ON answers (item);

    -- `awaiting` lists the classifiers for which a review was asked for and has not come.
    CREATE TABLE decisions (
        position INTEGER PRIMARY KEY, event INTEGER NOT NULL, item_id TEXT NOT NULL, item INTEGER NOT NULL,
        text_key TEXT NOT NULL, partition TEXT NOT NULL, arrived_at TEXT NOT NULL, awaiting TEXT);
    CREATE INDEX decisions_by_item_id ON decisions (item_id);
    CREATE INDEX decisions_awaiting ON decisions (position) WHERE awaiting IS NOT NULL;

    -- A null label closed the decision without teaching. `retired` is the label seq at which it stopped counting.
    CREATE TABLE labels (
        classifier TEXT NOT NULL, seq INTEGER NOT NULL, position INTEGER NOT NULL, label TEXT,
        predicted TEXT NOT NULL, confidence REAL, version INTEGER NOT NULL, partition TEXT NOT NULL,
        propensity REAL, explanation TEXT, review_id TEXT NOT NULL, retired INTEGER,
        PRIMARY KEY (classifier, seq)) WITHOUT ROWID;
    CREATE INDEX labels_by_position ON labels (position);

    CREATE TABLE commands (id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, result TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE checkpoints (key TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE versions (
        classifier TEXT NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (classifier, number));
    CREATE TABLE jobs (
        classifier TEXT NOT NULL, kind TEXT NOT NULL, effect_at INTEGER NOT NULL, answers INTEGER NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (classifier, kind));
    CREATE TABLE heads (
        classifier TEXT NOT NULL, hash TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (classifier, hash));
    CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL)
    """,
]

CACHE = [
    """
    -- One row per reply: [state, model, {question: answer}]. A later row wins, and earlier ones are its history.
    CREATE TABLE replies (id INTEGER PRIMARY KEY, state TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX replies_by_state ON replies (state);
    CREATE TABLE embeddings (key TEXT PRIMARY KEY, data BLOB NOT NULL)
    """,
]

LEDGER = [
    """
    CREATE TABLE accounts (name TEXT PRIMARY KEY, body TEXT NOT NULL);

    -- Attempts that are in flight, or that may have been billed without an answer.
    CREATE TABLE unsettled (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE settled (
        id TEXT NOT NULL, at REAL NOT NULL, state TEXT NOT NULL, outcome TEXT NOT NULL, seconds REAL NOT NULL,
        input_tokens INTEGER, output_tokens INTEGER, dollars REAL)
    """,
]

REGISTRY = [
    """
    CREATE TABLE hosted (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE settings (id INTEGER PRIMARY KEY, body TEXT NOT NULL)
    """,
]
