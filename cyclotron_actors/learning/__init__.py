"""Statistics as pure, seeded functions."""
