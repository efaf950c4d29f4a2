"""Work over a whole data file: replay, screen and compare."""
