"""Classifiers that learn a reviewer's judgement from labels and explanations."""
