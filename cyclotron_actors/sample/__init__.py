"""The sample that `cyclotron demo` replays: support messages, model-written and model-labelled."""

from pathlib import Path

CONFIG = Path(__file__).with_name("support.toml")
DATA = Path(__file__).with_name("support.jsonl")
