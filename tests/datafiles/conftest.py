import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from cyclotron_actors.domain.definition import CyclotronDefinition


@pytest.fixture
def define():
    """A definition with the classifier `urgent`."""

    def build(labels=("yes", "no"), **settings):
        classifier = {"id": "urgent", "question": "Is it urgent?", "labels": labels}
        return CyclotronDefinition(id="support", classifiers=[classifier], **settings)

    return build


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes as they are, and a list of rows (the header first) in the format that the name says."""

    def save(name, content):
        path = tmp_path / name
        if isinstance(content, list):
            content = encode(name.removesuffix(".gz").rpartition(".")[2], content)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return save


def encode(kind, rows):
    if kind in ("csv", "tsv"):
        buffer = io.StringIO()
        csv.writer(buffer, delimiter="," if kind == "csv" else "\t").writerows(rows)
        return buffer.getvalue()
    buffer = io.BytesIO()
    if kind == "xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(buffer)
        return buffer.getvalue()
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if kind == "jsonl":
        return "".join(json.dumps(record, default=str) + "\n" for record in records)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), buffer)
    return buffer.getvalue()
