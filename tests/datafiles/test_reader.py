import gzip
import json
import sys
from datetime import date

import openpyxl
import pyarrow.parquet
import pytest

from cyclotron_actors.datafiles import read_items
from cyclotron_actors.domain.errors import InvalidInput, MissingExtra
from cyclotron_actors.domain.items import LabeledItem
from cyclotron_actors.domain.limits import MAX_COLUMNS, MAX_ITEM_BYTES, MAX_LINE_BYTES

FORMATS = ["csv", "csv.gz", "tsv", "jsonl", "jsonl.gz", "xlsx", "parquet"]
TABLE = [
    ["id", "text", "amount", "day", "urgent", "urgent_explanation"],
    [1, 'Café "down";\nhelp, please', 40, date(2024, 1, 2), "yes", "An outage"],
    [2, "404", 2.5, None, None, None],
]
ITEMS = [
    LabeledItem(
        id="1",
        values={"text": 'Café "down";\nhelp, please', "amount": "40", "day": "2024-01-02"},
        labels={"urgent": "yes"},
        explanations={"urgent": "An outage"},
    ),
    LabeledItem(id="2", values={"text": "404", "amount": "2.5"}),
]
CLEAN = 'text,urgent\n"Down,\nagain",yes\nA wish,no\n'


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_items(write, define, suffix):
    assert list(read_items(write(f"a.{suffix}", TABLE), define())) == ITEMS


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_the_nested_form_gives_the_same_items(write, define, suffix):
    rows = [
        ["id", "values", "labels", "explanations"],
        [1, ITEMS[0].values, {"Urgent": " YES", "other": "ignored"}, {"urgent": "An outage", "other": "ignored"}],
        [2, ITEMS[1].values | {"day": ""}, None, None],
    ]
    assert list(read_items(write(f"a.{suffix}", rows), define())) == ITEMS


def test_the_nested_form_keeps_json_types_and_drops_nan(write, define):
    row = {"id": "a", "values": {"n": 4, "tags": ["x"], "gap": float("nan")}, "labels": {"urgent": float("nan")}}
    path = write("a.jsonl", "\ufeff" + json.dumps(row | {"propensity": 0.25}) + "\r\n\r\n")
    assert list(read_items(path, define())) == [LabeledItem(id="a", values={"n": 4, "tags": ["x"]}, propensity=0.25)]


@pytest.mark.parametrize("fields", [None, ["text"]])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN + CLEAN.splitlines()[0],
        "Inbox export\n" + CLEAN,
        "Urgent\n" + CLEAN,
        "Exported,2 January\n\n" + CLEAN,
        'sep=;\ntext;urgent\n"Down,\nagain";yes\nA wish;no\n',
        '\n TEXT , Urgent \n\n"Down,\nagain", Yes\n,\nA wish,NO \n\n',
        ',text,urgent,\n0,"Down,\nagain",yes,\n1,A wish,no,\n',
        'urgent|text\nTRUE|"Down,\nagain"\n0.0|A wish',
    ],
)
def test_an_untidy_table_gives_the_clean_result(write, define, text, fields):
    clean = list(read_items(write("clean.csv", CLEAN), define()))
    assert [item.labels["urgent"] for item in clean] == ["yes", "no"]
    assert list(read_items(write("untidy.csv", text), define(fields=fields))) == clean


def test_a_message_that_is_a_column_name_is_not_taken_for_the_header(write, define):
    items = read_items(write("a.csv", "message\nhello\nurgent\nbye\n"), define())
    assert [item.values["message"] for item in items] == ["hello", "urgent", "bye"]


def test_columns_get_the_spelling_of_fields(write, define):
    [item] = read_items(write("a.csv", "ticket text,Sent By\nhi,app\n"), define(fields=["Ticket_Text"]))
    assert item.values == {"Ticket_Text": "hi", "sent_by": "app"}


@pytest.mark.parametrize(
    ("labels", "cell", "expected"),
    [
        (["yes", "no"], True, "yes"),
        (["Yes", "No"], 0, "No"),
        (["true", "false"], "TRUE", "true"),
        (["1", "2", "3"], 2.0, "2"),
        (["1.0", "2.0"], 1, "1.0"),
        (["not_now", "now"], "Not  Now", "not_now"),
        (["a b", "a_b"], "A_B", "a_b"),
        (["NA", "EU"], "na", "NA"),
        (["yes", "no"], "NaN", None),
        (["yes", "no"], " ", None),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_labels_come_in_the_definitions_spelling(write, define, suffix, labels, cell, expected):
    [item] = read_items(write(f"a.{suffix}", [["text", "urgent"], ["hi", cell]]), define(labels))
    assert item.labels.get("urgent") == expected


def test_derived_ids_are_distinct_and_survive_labelling_sorting_and_format(write, define):
    first = [item.id for item in read_items(write("a.csv", "text\nsame\nother\nsame\n"), define())]
    rows = [["urgent", "Text"], ["no", "other"], ["yes", "same"], ["no", "same"], ["no", "new"]]
    second = [item.id for item in read_items(write("a.xlsx", rows), define())]
    assert len(set(first)) == 3
    assert second[:3] == [first[1], first[0], first[2]]


def test_without_a_definition_columns_are_values_and_nested_labels_stay_as_written(write):
    [flat] = read_items(write("a.csv", "Title row\nid,text,urgent\na,hi,Yes\n"))
    [nested] = read_items(write("a.jsonl", '{"id": "a", "values": {"text": "hi"}, "labels": {"Urgent": "Yes"}}'))
    assert (flat.id, flat.values, flat.labels) == ("a", {"text": "hi", "urgent": "Yes"}, {})
    assert nested.labels == {"Urgent": "Yes"}


def test_the_sheet_with_the_expected_columns_is_read(tmp_path, define):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this export"])
    for row in [["Inbox"], [], [None, "text", "urgent"], [None, "hi", "yes"]]:
        (workbook["Data"] if "Data" in workbook else workbook.create_sheet("Data")).append(row)
    workbook.save(path := tmp_path / "a.xlsx")
    assert [(item.values, item.labels) for item in read_items(path, define())] == [({"text": "hi"}, {"urgent": "yes"})]
    workbook.copy_worksheet(workbook["Data"])
    workbook.save(path)
    with pytest.raises(InvalidInput, match="'Data', 'Data Copy' could each be the data"):
        list(read_items(path, define()))


def test_parquet_nanoseconds_are_read_and_twin_columns_are_refused(tmp_path):
    times = pyarrow.array([1_000_000_123], pyarrow.timestamp("ns"))
    pyarrow.parquet.write_table(pyarrow.table({"text": [b"hi"], "at": times}), path := tmp_path / "a.parquet")
    assert [item.values for item in read_items(path)] == [{"text": "hi", "at": "1970-01-01 00:00:01"}]
    pyarrow.parquet.write_table(pyarrow.table([["a"], ["b"]], names=["text", "text"]), path)
    with pytest.raises(InvalidInput, match="column 'text': two columns"):
        list(read_items(path))


def test_rows_are_read_only_as_needed(write, define):
    assert next(read_items(write("a.jsonl", '{"text": "hi"}\nbroken'), define())).values == {"text": "hi"}


MISTAKES = {
    "label": ("a.csv", CLEAN + "Third,yse\n", "line 5, column 'urgent': 'yse' is not a label.*yes"),
    "formula": ("a.xlsx", [["text", "urgent"], ["hi", "#REF!"]], "row 2, column 'urgent': '#REF!' is not a label"),
    "two labels": ("a.jsonl", '{"text": "a", "urgent": ["yes"]}', "line 1, column 'urgent': this is not a single"),
    "comma": ("a.csv", CLEAN + "One, two,no\n", "line 5: cell 3 holds 'no'.*double quotes"),
    "quote": ("a.csv", CLEAN + '"Open,no\nNext,no\n', "line 5: the quotes do not match"),
    "same column": ("a.csv", "text,text\na,b\n", "line 1, column 'text': two columns"),
    "same name": ("a.csv", "text,urgent,Urgent\na,no,no\n", "column 'Urgent': this and 'urgent' both mean"),
    "mistyped": ("a.csv", "text,urgnet\na,no\n", "column 'urgnet': the model would see.*'urgent'"),
    "explanation": ("a.csv", "text,urgent,explanation\na,no,b\n", "looks like 'urgent_explanation'"),
    "half nested": ("a.jsonl", '{"text": "a", "labels": {"urgent": "no"}}', "column 'labels'.*\"values\" object"),
    "label in values": ("a.jsonl", '{"values": {"text": "a", "urgent": "no"}}', "column 'urgent'.*move it out"),
    "nested key": ("a.jsonl", '{"values": {"text": "a"}, "lables": {}}', "did you mean 'labels'"),
    "bare label": ("a.jsonl", '{"values": {"text": "a"}, "labels": "no"}', "column 'labels': this must be an object"),
    "json": ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2: .*not valid JSON"),
    "list": ("a.json", '[{"text": "a"}]', "line 1: this is not a JSON object"),
    "latin-1": ("a.csv", "text\ncafé\n".encode("latin-1"), "not UTF-8"),
    "utf-16": ("a.jsonl", '{"text": "a"}'.encode("utf-16"), "not UTF-8"),
    "suffix": ("a.doc", "text\na\n", "does not tell the format"),
    "workbook": ("a.xlsx", "text\na\n", "not a readable workbook"),
    "parquet": ("a.parquet", "text\na\n", "not a readable Parquet file"),
    "long line": ("a.jsonl.gz", "x" * 2 * MAX_LINE_BYTES, "line 1: the line is over the limit"),
    "large item": ("a.csv", "text\n" + "x" * MAX_ITEM_BYTES, "line 2: values: .*the limit is 1,000,000"),
    "long id": ("a.csv", f"id,text\n{'x' * 1001},a", "line 2: id: .*at most 1000"),
    "wide": ("a.csv", "a," * MAX_COLUMNS + "a", "line 1: there are 2,001 columns"),
    "deep": ("a.jsonl", '{"text": ' + "[" * 40 + "]" * 40 + "}", "line 1: .*limit of 32 levels"),
    "very deep": ("a.jsonl", '{"text": ' + "[" * 100_000, "line 1: .*limit of 32 levels"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_names_the_file_the_place_and_the_cause(write, define, mistake):
    name, content, message = MISTAKES[mistake]
    with pytest.raises(InvalidInput, match=f"{name}.*{message}"):
        list(read_items(write(name, content), define()))


def test_a_missing_or_cut_off_file_is_bad_input(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        list(read_items(path := tmp_path / "a.jsonl.gz"))
    path.write_bytes(gzip.compress(b'{"text": "a"}\n' * 100)[:-10])
    with pytest.raises(InvalidInput, match="not a whole gzip file"):
        list(read_items(path))


@pytest.mark.parametrize(("suffix", "module"), [("xlsx", "python_calamine"), ("parquet", "pyarrow")])
def test_a_missing_extra_is_named(write, monkeypatch, suffix, module):
    path = write(f"a.{suffix}", TABLE)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtra, match="'tables' extra"):
        list(read_items(path))
