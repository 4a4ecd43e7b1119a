"""What every kind of expert must do. A new kind needs only its line in `SETTINGS`."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

import cl_ray
from cl_ray.config import load_config
from cl_ray.core.hardware import CPU, Hardware
from cl_ray.data.scenes import CLASSES, generate_scene
from cl_ray.engine.jobs import InProcess
from cl_ray.inference.runner import Model as Runner
from cl_ray.learning.learn import LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.models.base import Outline
from cl_ray.models.kinds import KINDS, kind_of, load_expert
from tests.gpu import pretend_gpu
from tests.stores import learn_here

SETTINGS = {
    "shared": {"arch": "shared", "encoder": "test_vit", "pretrained": False},
    "smp": {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False},
    "yolo": {"depth": "head"},
    "faster_rcnn": {"arch": "faster_rcnn", "encoder": "tu-test_resnet", "pretrained": False},
}
FRAMES = [generate_scene("day", 3).image, generate_scene("day", 4, (97, 61)).image]


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def config(kind, tmp_path_factory, scenes, box_scenes, yolo_checkpoint):
    data, options = (scenes, {"classes": CLASSES}) if kind.task == "segmentation" else (box_scenes, {})
    weights = {"weights": yolo_checkpoint} if kind.name == "yolo" else {}
    return {
        "store": tmp_path_factory.mktemp(kind.name) / "store",
        "expert": SETTINGS[kind.name] | weights,
        "train": {"steps": 1, "batch_size": 2, "image_size": 64},
        "domains": {"day": {"data": data / "day"}, "night": {"data": data / "night", "init": "day"}},
        **options,
    }


@pytest.fixture(scope="module")
def plan(config):
    return make_plan(load_config(config))


@pytest.fixture(scope="module")
def model(config, plan):
    learn_here(config)
    return cl_ray.load(config["store"], precision="fp32")


def test_its_budget_leaves_nothing_open(kind, plan):
    spec = plan.steps["day"].expert.spec
    unset = replace(spec, settings=type(spec.settings)())
    resolved = kind.resolve(unset).settings
    assert resolved.steps > 0 and resolved.lr > 0 and resolved.epochs is None
    assert kind.resolve(spec).settings.steps == 1


def test_a_job_is_another_under_another_recipe_or_default(kind, config, plan, monkeypatch, tmp_path):
    def key():
        return make_plan(load_config({**config, "store": tmp_path})).steps["day"].jobs["expert"].key

    keys, budget = [key(), key()], kind.budget(plan.steps["day"].expert.spec)
    monkeypatch.setattr(type(kind), "recipe", kind.recipe + 1)
    keys.append(key())
    monkeypatch.setattr(type(kind), "budget", lambda self, spec: replace(budget, lr=2 * budget.lr))
    assert keys[0] == keys[1] and len({*keys, key()}) == 3
    assert make_plan(load_config({**config, "store": tmp_path})).steps["day"].version_id == plan.steps["day"].version_id


def test_one_can_start_from_another(kind, plan, model):
    day, night = model.domains.values()
    assert kind_of(day.networks[0]) is kind and night.parent == f"day@{day.id}"
    own = kind.validate(plan.steps["night"].expert.spec)
    assert kind.can_start_from(own, Outline.of(day.networks[0]), named=False)


def test_it_answers_each_frame_at_its_own_size_and_always_alike(kind, model):
    first, second = (load_expert(model.domains["day"].networks[0], model.store.objects, CPU) for _ in range(2))
    for frame, answer, again in zip(FRAMES, first.predict(FRAMES, 0.001), second.predict(FRAMES, 0.001), strict=True):
        height, width = frame.shape[:2]
        if kind.task == "segmentation":
            assert answer.shape == (height, width) and answer.max() < len(first.classes)
            assert np.array_equal(answer, again)
        else:
            assert answer == again and {found.label for found in answer} <= set(first.classes)
            assert all(0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height for x1, y1, x2, y2 in (d.box for d in answer))


@contextmanager
def gpu():
    """A real one if there is one."""
    if torch.cuda.is_available():
        yield Hardware.detect()
    else:
        with pretend_gpu() as pretended:
            yield pretended.hardware


def test_it_learns_and_answers_on_a_gpu_as_on_a_cpu(kind, config, box_scenes, tmp_path):
    new_classes = {"new_classes": {"shuttle": {"data": box_scenes / "shuttle"}}} if kind.name == "yolo" else {}
    plan = make_plan(load_config({**config, **new_classes, "store": tmp_path}))
    with gpu() as hardware:
        learn(plan, InProcess(hardware), LearnOptions(force=True))
        models = [cl_ray.load(tmp_path, precision, device=hardware.name) for precision in ("auto", "fp32")]
        by_default, exact = (model.predict(FRAMES, confidence=0.001) for model in models)
        assert {job["device"] for job in models[0].domains["night"].jobs.values()} == {hardware.model} != {"cpu"}
    on_cpu = cl_ray.load(tmp_path, "fp32", device="cpu").predict(FRAMES, confidence=0.001)
    for quick, ours, theirs in zip(by_default, exact, on_cpu, strict=True):
        assert quick.domain == ours.domain == theirs.domain
        if kind.task == "segmentation":
            assert np.mean(ours.mask == theirs.mask) >= 0.98
        else:
            best = [max((found.score for found in each.detections), default=0) for each in (ours, theirs)]
            assert best[0] == pytest.approx(best[1], rel=0.05)


def test_its_export_gives_the_same_answer(kind, model, config, tmp_path):
    cl_ray.export(f"{config['store']}@2", tmp_path)
    assert list(json.loads((tmp_path / "export.json").read_text())["domains"]) == ["day"]
    ours, theirs = (each.predict(FRAMES[1], domain="day") for each in (model, Runner(tmp_path)))
    assert ours.classes == theirs.classes
    if kind.task == "segmentation":
        assert np.mean(ours.mask == theirs.mask) >= 0.995
    else:
        assert sorted(d.score for d in ours.detections) == pytest.approx(
            sorted(d.score for d in theirs.detections), abs=1e-3
        )
