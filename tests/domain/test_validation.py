import pytest

from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.errors import InvalidInput

CONFIG = 'id = "a"\n[[classifiers]]\nid = "urgent"\nquestion = "Now?"\nlabels = ["Yes", "No"]\n'


def load(tmp_path, text):
    (path := tmp_path / "a.toml").write_bytes(text.encode())
    return CyclotronDefinition.load(path)


def test_a_config_saved_on_windows_loads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + CONFIG.replace("\n", "\r\n")) == load(tmp_path, CONFIG)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("question", "qestion", "qestion: unknown key; did you mean 'question'"),
        ('"Now?"', '""', "classifiers #1, question: this is empty"),
        ('"Now?"', "“Now?”", "line 4.*straight quotes"),
        ('= "Now?"', '=\u00a0"Now?"', "line 4.*no-break"),
        ('id = "a"', "```toml", "line 1.*Markdown fence"),
        ('id = "a"', '{"id": "a"}', "looks like JSON"),
        ('["Yes", "No"]', "[1, 0]", "labels #1: this must be text"),
        ('["Yes", "No"]', '"Yes, No"', "labels: this must be a list"),
        ('["Yes", "No"]', '["Yes", "No"]\npositive_label = "YES"', "did you mean 'Yes'"),
        ("[[classifiers]]", "[classifiers]", r"double brackets, as in \[\[classifiers\]\]"),
        pytest.param('"Now?"', "[" * 5000, "nest too deeply", id="deep"),
    ],
)
def test_a_mistake_names_the_file_the_place_and_the_fix(tmp_path, old, new, message):
    with pytest.raises(InvalidInput, match=f"a.toml: .*{message}"):
        load(tmp_path, CONFIG.replace(old, new))


@pytest.mark.parametrize("line", ["api_key = sk-planted", 'api_key = "sk-planted"'])
def test_a_key_in_a_config_is_not_repeated(tmp_path, line):
    with pytest.raises(InvalidInput) as refusal:
        load(tmp_path, f"{CONFIG}[model]\n{line}\n")
    assert "planted" not in str(refusal.value)
