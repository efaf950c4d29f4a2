"""A sentence encoder that runs on the CPU through ONNX Runtime."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from ..domain.errors import ProviderDown

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
WINDOW = 256
"""Tokens encoded at a time. A longer text is the mean of its windows, so none of it is left out."""
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")

_recent: LRUCache[tuple[str, bytes], NDArray[np.float16]] = LRUCache(16_384)
_lock = threading.Lock()


class Encoder:
    """Holds only a name: a model hub id, or a folder with `tokenizer.json` and ONNX weights.

    Each process loads the model once, on first use, and remembers its latest vectors.
    """

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        # Actors have another working directory.
        self.name = os.path.abspath(name) if os.path.isdir(name) else name

    def embed(self, texts: Sequence[str]) -> NDArray[np.float16]:
        """Unit vectors, a row per text. Blocks, and raises `ProviderDown` if the model cannot be loaded."""
        return np.array([self._vector(text) for text in texts]) if len(texts) else self.embed([""])[:0]

    def _vector(self, text: str) -> NDArray[np.float16]:
        key = (self.name, blake2b(text.encode(), digest_size=16).digest())
        with _lock:
            if key not in _recent:
                _recent[key] = _encode(*_load(self.name), text)
            return _recent[key]


def _encode(tokenizer: Any, session: Any, text: str) -> NDArray[np.float16]:
    """One window per run: a quantised model scales by its whole input, so a batch would change each vector."""
    first = tokenizer.encode(text)
    total = 0
    for window in (first, *first.overflowing):
        ids = np.array([window.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        total += session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0][0].sum(0)
    return np.asarray(total / np.linalg.norm(total), np.float16)


@cache
def _load(name: str) -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        tokenizer = Tokenizer.from_file(_find(name, ["tokenizer.json"]))
        session = onnxruntime.InferenceSession(_find(name, _WEIGHTS), options, ["CPUExecutionProvider"])
    except Exception as error:  # The hub client, the tokenizer and ONNX Runtime share no narrower base class.
        # A hub error can quote the request, so only its kind is passed on.
        reason = error if type(error) is FileNotFoundError else type(error).__name__
        raise ProviderDown(
            f"the local model {name!r} could not be loaded ({reason}). Its first use needs the model hub: check the "
            f"name and the connection, or set model.name to a folder with tokenizer.json and {_WEIGHTS[1]}"
        ) from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(WINDOW)
    return tokenizer, session


def _find(name: str, files: Sequence[str]) -> str:
    """The path of the first of these files that the model has. The hub is asked only if none is on disk."""
    if os.path.isdir(name):
        for file in files:
            if (path := Path(name, file)).is_file():
                return str(path)
    else:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        for file in files:
            if isinstance(cached := try_to_load_from_cache(name, file), str):
                return cached
        for file in files:
            try:
                return hf_hub_download(name, file)
            except LocalEntryNotFoundError:  # The hub is out of reach, so no other file will come either.
                raise
            except EntryNotFoundError:
                continue
    raise FileNotFoundError(f"it has no {' or '.join(files)}")
