"""A replica's experts, without Ray."""

import io
import shutil
import weakref
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import cl_ray
from cl_ray.core.hardware import CPU
from cl_ray.data.scenes import generate_scene
from cl_ray.graphs.runtimes import CompiledGraph, OnnxRuntime
from cl_ray.serving import loaded
from cl_ray.serving.loaded import ExpertSet, QueuedFrame, answer_batch
from cl_ray.serving.placement import recipes_of
from cl_ray.store import Store
from tests.serving.helpers import damaged_weights, republish
from tests.stores import QUICK, domains, learn_here

FRAMES = [generate_scene("day", seed).image for seed in range(4)]


@pytest.fixture
def experts(detection_store):
    return ExpertSet(Store(detection_store), CPU.in_fp32())


@pytest.fixture
def recipes(detection_store):
    return recipes_of(Store(detection_store).manifest())


def test_a_batch_of_several_domains_answers_as_each_does_alone(experts, recipes, detection_store):
    model = cl_ray.load(detection_store, "fp32", device="cpu")
    asked = list(zip(recipes * 2, FRAMES, (0.01, 0.01, 0.01, 0.3), strict=True))
    replies = answer_batch([QueuedFrame(experts.load(recipe), *rest) for recipe, *rest in asked])
    assert replies[0].detections
    for (recipe, frame, confidence), reply in zip(asked, replies, strict=True):
        expected = model.predict(frame, domain=recipe.domain, confidence=confidence).detections
        assert [d.label for d in reply.detections] == [d.label for d in expected]
        assert [d.score for d in reply.detections] == pytest.approx([d.score for d in expected], abs=1e-3)


def test_a_batch_that_runs_out_of_memory_is_freed_before_its_frames_run_alone(experts, recipes):
    class Small:
        """It has room for one frame's activations, and none for an all-black frame."""

        held = weakref.WeakValueDictionary()

        def predict(self, frames, confidence):
            self.held[len(self.held)] = activations = np.stack(frames)
            if sum(map(len, self.held.values())) > 1 or not activations.any():
                raise MemoryError
            return [[]]

    expert = loaded.LoadedExpert(Small(), experts.load(recipes[0]).network, 0)
    replies = answer_batch([QueuedFrame(expert, frame) for frame in (FRAMES[0], 0 * FRAMES[1], FRAMES[2])])
    assert [isinstance(reply, MemoryError) for reply in replies] == [False, True, False]


def test_a_damaged_version_fails_its_trial_alone(detection_store, tmp_path):
    store = Store(shutil.copytree(detection_store, tmp_path / "store"))
    republish(store.location, "night", weights=damaged_weights(store.location))
    day, night = recipes_of(store.manifest())
    experts = ExpertSet(store, CPU)
    results = experts.try_out([night, day])
    assert "corrupted" in results[night].problem and experts.get(night) is None
    assert results[day].problem is None and "shuttle" in results[day].classes


def test_a_replaced_version_is_forgotten_once_no_one_asks_for_it(experts, recipes, monkeypatch):
    day, night = recipes
    old = weakref.ref(experts.load(night))
    experts.load(day)
    experts.keep({day})
    assert old()
    monkeypatch.setattr(loaded, "UNUSED_SECONDS", 0)
    experts.keep({day})
    assert not old() and experts.get(day)


def test_domains_that_share_replicas_run_one_compiled_backbone_and_answer_as_on_torch(scenes, tmp_path):
    expert = {"encoder": "test_vit", "pretrained": False}
    learn_here({**QUICK, "store": tmp_path, "expert": expert, "domains": domains(scenes, "day", "night")})
    store, model = Store(tmp_path), cl_ray.load(tmp_path, "fp32", device="cpu")
    experts = ExpertSet(store, CPU.in_fp32(), OnnxRuntime(threads=1), shared=True)
    recipes = recipes_of(store.manifest())
    day, night = map(experts.load, recipes)
    with mock.patch.object(CompiledGraph, "__call__", autospec=True, side_effect=CompiledGraph.__call__) as run:
        replies = answer_batch([QueuedFrame(day, FRAMES[0]), QueuedFrame(night, FRAMES[1])])
    first, second = (call.args[0] for call in run.call_args_list)
    assert first is second
    for recipe, frame, reply in zip(recipes, FRAMES[:2], replies, strict=True):
        mask = np.array(Image.open(io.BytesIO(reply.mask)))
        assert (mask == model.predict(frame, domain=recipe.domain).mask).mean() >= 0.995
