import csv
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclotron_actors.datafiles import read_items, write_rows
from cyclotron_actors.domain.errors import InvalidInput

TEXTS = st.text(st.sampled_from("=+-@'\",;|\t\r\n \\aé1\x00\u2028"), min_size=1).filter(str.strip)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(texts=st.lists(TEXTS, min_size=1, max_size=4))
def test_any_text_reads_back_unchanged(suffix, texts):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"a.{suffix}")
        assert write_rows(path, ({"text": text} for text in texts)) == len(texts)
        assert [item.values["text"] for item in read_items(path)] == texts


def test_a_spreadsheet_finds_no_formula_and_numbers_stay_numbers(tmp_path):
    write_rows(path := tmp_path / "a.csv", [{"=a": "=1+1", "b": "+1", "c": " -1", "d": "@x", "e": "\t1", "f": -2}])
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert rows == [["'=a", "b", "c", "d", "e", "f"], ["'=1+1", "'+1", "' -1", "'@x", "'\t1", "-2"]]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_nested_rows_read_back_with_columns_that_first_come_late(tmp_path, define, suffix):
    rows = [
        {"id": "-1", "values": {"text": "a"}},
        {"id": "2", "values": {"subject": "b"}, "labels": {"urgent": "no"}, "explanations": {"urgent": "- a wish"}},
    ]
    write_rows(path := tmp_path / "new" / f"a.{suffix}", rows)
    assert [item.model_dump(exclude_defaults=True) for item in read_items(path, define())] == rows


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    write_rows(path := tmp_path / "a.csv", [{"text": "kept"}])
    with pytest.raises(InvalidInput, match="two columns would be named 'id'"):
        write_rows(path, [{"text": "new"}, {"id": "a", "values": {"id": "b"}}])
    assert [item.values for item in read_items(path)] == [{"text": "kept"}]
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"end it in \.jsonl"):
        write_rows(tmp_path / "a.xlsx", [])
