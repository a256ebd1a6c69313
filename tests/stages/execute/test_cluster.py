from types import SimpleNamespace

import pytest

from pipeline.stages.execute import cluster


@pytest.mark.parametrize(("visible", "index"), [("5", 0), ("4,5,6", 1), ("", 5)])
def test_an_actor_opens_the_card_that_ray_gave_it(monkeypatch, visible, index):
    context = SimpleNamespace(get_accelerator_ids=lambda: {"NPU": ["5"], "GPU": []})
    monkeypatch.setattr(cluster.ray, "get_runtime_context", lambda: context)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", visible)
    assert cluster._own_card("ascend") == index
