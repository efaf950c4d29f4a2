import pytest

from cyclotron_actors import CyclotronDefinition, replay
from cyclotron_actors.runtime import assembly
from tests.conftest import ROOT
from tests.support.tasks import make_definition, make_items


async def test_wheels_that_share_a_process_decide_as_they_do_apart(tmp_path, monkeypatch):
    apart = await replay(make_definition(4), make_items(80), tmp_path / "apart", runtime="inline")
    monkeypatch.setattr(assembly, "MAX_WHEEL_PROCESSES", 3)
    sharing = await replay(make_definition(4), make_items(80), tmp_path / "sharing", runtime="inline")
    assert all(report.has_head for report in sharing.runs[0].classifiers.values())
    assert sharing.runs[0].digest == apart.runs[0].digest


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_48_classifiers_learn_on_ray_with_one_request_per_item(tmp_path, public_data):
    definition = CyclotronDefinition.load(ROOT / "configs/nlupp_banking_all.toml")
    definition = definition.with_settings({"model": {"provider": "simulated"}, "optimizer.transport": "none"})
    report = await replay(definition, public_data / "nlupp_banking.jsonl.gz", tmp_path, limit=150)
    [run] = report.runs
    # Two of the items have the same text.
    assert (run.state, run.items, len(run.classifiers), report.requests) == ("done", 150, 48, 149)
    assert any(each.has_head for each in run.classifiers.values())
