from pathlib import Path

import pytest

from cyclotron_actors import sample
from cyclotron_actors.datafiles import check_file, checked_items
from cyclotron_actors.domain.definition import CyclotronDefinition

CONFIGS = Path(__file__).parents[2] / "configs"


def test_the_sample_is_varied_fully_labelled_and_partly_explained():
    definition = CyclotronDefinition.load(sample.CONFIG)
    items = list(checked_items(sample.DATA, definition))
    assert definition == CyclotronDefinition.load(CONFIGS / "support.toml")
    assert len({item.values["text"] for item in items}) == len(items) > 250
    for classifier in definition.classifiers:
        assert {item.labels[classifier.id] for item in items} == set(classifier.labels)
        assert any(classifier.id in item.explanations for item in items)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.toml") if path.stem != "support"))
def test_each_config_finds_a_label_on_every_row_of_its_set(public_data, name):
    definition = CyclotronDefinition.load(CONFIGS / f"{name}.toml")
    summary = check_file(public_data / f"{name.removesuffix('_all')}.jsonl.gz", definition)
    assert set(summary.labeled.values()) == {summary.rows}
