from concurrent.futures import ThreadPoolExecutor

import pytest

from cyclotron_actors.datafiles import FileSummary, check_file, checked_items, read_items
from cyclotron_actors.domain.errors import InvalidInput


def test_rows_and_labels_are_counted_up_to_the_limit(write, define):
    path = write("a.csv", "text,urgent\na,yes\nb,\nc,no\nd,maybe\n")
    assert check_file(path, define(), limit=3) == FileSummary(rows=3, labeled={"urgent": 2})
    with pytest.raises(InvalidInput, match="line 5"):
        check_file(path, define())


def test_a_repeated_row_is_kept(write, define):
    path = write("a.csv", "id,text\na,hi\na,hi\n,hi\n,hi\n")
    assert list(checked_items(path, define())) == list(read_items(path, define()))
    assert check_file(path, define()) == FileSummary(rows=4, labeled={"urgent": 0})


def test_items_can_be_drawn_from_different_threads(write, define):
    items = checked_items(write("a.csv", "text\na\nb\n"), define())
    next(items)
    with ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(list, items).result()) == 1


def test_a_field_may_first_appear_past_the_limit(write, define):
    path = write("a.jsonl", '{"text": "a"}\n{"text": "b"}\n{"text": "c", "subject": "d"}\n')
    assert check_file(path, define(fields=["subject", "text"]), limit=1).rows == 1


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        ("id,text\na,hi\nb,ho\na,other\n", None, "line 4, column 'id': 'a' has other values or labels at line 2"),
        ("id,text,urgent\na,hi,yes\na,hi,no\n", None, "line 3, column 'id'"),
        ("id,text,urgent\na,hi,no\nb,,yes\n", None, "line 3: item 'b' has no values"),
        ("id,text,note\na,hi,x\nb,,y\n", ["text"], "line 3: item 'b' has none of the fields text"),
        ("text,urgent\nhi,no\n", ["txt"], "names 'txt'.*did you mean 'text'"),
        ("text,subject\nhi,ho\n", ["text", "subjet"], "names 'subjet'.*did you mean 'subject'"),
        ("text,urgent\nhi,no\n", ["text", "urgent"], "column 'urgent': the model must not see labels"),
        ("text,urgent_explanation\nhi,x\n", ["text", "urgent_explanation"], "the model must not see labels"),
        ("text,gold\na,\nb,Yes\n", None, "column 'gold': this holds labels of 'urgent', which the model would see"),
        ("text,urgnet\na,yes\n", ["text"], "column 'urgnet': .*would be ignored; rename it to 'urgent'"),
        ("text,urgent,old\n" + "a,yes,TRUE\nb,no,FALSE\n" * 10, None, "column 'old': .*remove this copy"),
        ("text,urgent\n", None, "there are no items"),
        ("", None, "there are no items"),
    ],
)
def test_what_would_fail_or_leak_later_is_refused(write, define, text, fields, message):
    with pytest.raises(InvalidInput, match=f"a.csv.*{message}"):
        check_file(write("a.csv", text), define(fields=fields))


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("text,urgent,paying\n" + "a,yes,yes\nb,no,no\n" * 10 + "c,no,yes\n", None),
        ("text,paying\na,yes\n", ["text", "paying"]),
        ("text,paying\na,yes\n", ["text"]),
        ("text,subject\na,\n", ["text", "subject"]),
    ],
)
def test_an_ordinary_column_is_not_taken_for_labels(write, define, text, fields):
    assert check_file(write("a.csv", text), define(fields=fields)).rows == text.count("\n") - 1
