"""Starts, places and supervises actors, on Ray or in this process."""
