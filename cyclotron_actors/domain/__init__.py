"""Frozen typed records, events and errors."""
