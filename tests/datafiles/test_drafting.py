import pytest

from cyclotron_actors import sample
from cyclotron_actors.datafiles import check_file, draft_config, read_items, write_rows
from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.errors import InvalidInput


@pytest.fixture
def draft(write):
    """The fields and labels of a drafted config, which must load and accept its file."""

    def run(path):
        definition = CyclotronDefinition.load(write("draft.toml", draft_config(path)))
        check_file(path, definition)
        return definition.fields, {classifier.id: classifier.labels for classifier in definition.classifiers}

    return run


@pytest.mark.parametrize("name", ["My inbox (2).csv", "inbox.jsonl"])
def test_the_samples_config_is_recovered(tmp_path, draft, name):
    write_rows(tmp_path / name, (item.model_dump(exclude_defaults=True) for item in read_items(sample.DATA)))
    labels = {"urgent": ("yes", "no"), "team": ("account", "billing", "sales", "technical")}
    assert draft(tmp_path / name) == (("subject", "text"), labels)


@pytest.mark.parametrize(
    ("text", "fields", "labels"),
    [
        ("Export\n\nBody;Is Spam?\nbuy now;TRUE\nhello;false\nwin;true\n", ("body",), {"is_spam": ("TRUE", "false")}),
        ("text,stars\na,1.0\nb,2\nc,1\nd,NaN\n", ("text",), {"stars": ("1", "2")}),
        ("text,label,reason\na,x,it is an x for sure\nb,y,it is a y\nc,z,\n", ("text",), {"label": ("x", "y", "z")}),
        ("text,label\na,yes\nb,\n", ("text",), {"label": ("yes", "no")}),
        ('text,label\na,"say ""hi"" \\"\nb,é\n', ("text",), {"label": ('say "hi" \\', "é")}),
        ("text,message_type\na,bug\nb,wish\nc,bug\nd,bug\n", ("text",), {"message_type": ("bug", "wish")}),
        ("text,mood\n" + "ping,good\nping,bad\n" * 3, ("text",), {"mood": ("bad", "good")}),
        ("utterance,topic\nwhere is my card,a\nhow do I pay,b\n", ("utterance",), {"topic": ("a", "b")}),
        ("id,text\n1,hello\n2,bye\n", ("text",), {"my_classifier": ("yes", "no")}),
    ],
)
def test_label_columns_are_guessed_and_never_shown(write, draft, text, fields, labels):
    assert draft(write("a.csv", text)) == (fields, labels)


def test_a_label_that_first_comes_late_is_included(write, draft):
    assert draft(write("a.csv", "text,kind\n" + "a,x\nb,y\n" * 3000 + "c,z\n"))[1] == {"kind": ("x", "y", "z")}


def test_a_file_of_labels_alone_is_refused(write):
    with pytest.raises(InvalidInput, match="every column looks like a label"):
        draft_config(write("a.csv", "id,label\n1,yes\n2,no\n"))


def test_a_public_set_as_a_table_gets_all_its_labels(public_data, tmp_path, draft):
    items = read_items(public_data / "clinc_routing.jsonl.gz")
    write_rows(tmp_path / "a.csv", (item.model_dump(exclude_defaults=True) for item in items))
    fields, labels = draft(tmp_path / "a.csv")
    assert (fields, {name: len(each) for name, each in labels.items()}) == (("text",), {"domain": 11, "intent": 151})
