"""Revisions of definitions, item lists, runs and editions."""
