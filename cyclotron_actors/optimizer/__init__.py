"""Briefings, proposals and the stages that turn them into ideas."""
