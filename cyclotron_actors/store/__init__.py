"""The SQLite files: store, cache and ledger."""
