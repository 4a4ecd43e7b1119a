"""Each term reduces the drift that fine-tuning causes, and at weight zero is gone."""

import json

import pytest
import torch

from cl_ray.config import load_config
from cl_ray.core.errors import ConfigError
from cl_ray.core.hardware import CPU
from cl_ray.core.tensors import IMAGENET, to_batch
from cl_ray.data.scenes import write_scenes
from cl_ray.engine.jobs import InProcess
from cl_ray.models.scoring import score_expert
from cl_ray.models.smp.ilt import Ilt
from cl_ray.models.smp.network import Segmenter
from cl_ray.models.smp.training import mask_loss
from cl_ray.models.yolo.adoption import write_untrained
from cl_ray.models.yolo.branch import Branch
from cl_ray.tasks.compare.experiment import open_experiment
from cl_ray.tasks.compare.methods import METHODS
from cl_ray.tasks.compare.planning import MethodPlanner
from cl_ray.tasks.compare.systems import System
from tests.stores import domains


def sequence(config, work, method, *overrides):
    """The experiment, and what answers after each of the method's steps."""
    experiment, results = open_experiment(load_config({**config, "store": work}, overrides), str(work)), {}
    stages = METHODS[experiment.of][method].sequence(MethodPlanner(experiment, method, 0, results))
    experiment.plan.objects.flush()
    jobs = [job for stage in stages for job in stage.jobs if job.key not in results]
    results |= {job.key: result for job, result in InProcess().run(jobs, experiment.plan.store)}
    return experiment, [System.of(stage, results) for stage in stages]


def frames(split):
    return to_batch([split.image(index) for index in range(len(split))])


@pytest.fixture(scope="module")
def shuttles(box_scenes, yolo_checkpoint):
    return {
        "expert": {"weights": yolo_checkpoint},
        "train": {"steps": 8, "batch_size": 2, "image_size": 64, "lr": 0.001, "mosaic": 0},
        "new_classes": domains(box_scenes, "shuttle"),
    }


def test_ilt_keeps_the_encoder_and_drifts_less(roads, scenes, tmp_path):
    config = {
        **roads,
        "domains": domains(scenes, "day", "night"),
        "train": {**roads["train"], "steps": 15, "lr": 0.005},
    }
    drift = {}
    for weight in (0, 10):
        experiment, systems = sequence(config, tmp_path, "ilt", f"compare.ilt={weight}")
        before, after = (system.load(experiment.plan.objects, CPU) for system in systems)
        images = frames(experiment.targets["night"].split)
        drift[weight] = (after.logits(images).softmax(1) - before.logits(images).softmax(1)).abs().mean()
        encoders = (expert.segmenter.smp.encoder.state_dict().values() for expert in (before, after))
        assert all(map(torch.equal, *encoders))
    assert drift[10] < 0.7 * drift[0]


def test_ilt_at_weight_zero_is_the_plain_loss():
    architecture = {"arch": "fpn", "encoder": "tu-test_resnet", "options": {}, "outputs": 3}
    segmenter = Segmenter(architecture, {**IMAGENET, "long_side": 64})
    without, held = Ilt(segmenter, 0, 3).eval(), Ilt(segmenter, 1, 3).eval()
    segmenter.smp.segmentation_head[0].bias.data[0] += 1
    batch = {"images": torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8), "masks": torch.randint(3, (2, 32, 32))}
    assert held(batch) > without(batch) == mask_loss(segmenter(batch["images"]), batch["masks"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory, box_scenes, shuttles):
    """A checkpoint that does find cars: a YOLO small enough to learn that from nothing in seconds."""
    root = tmp_path_factory.mktemp("trained")
    backbone = [[-1, 1, "Conv", [width, 3, stride]] for width, stride in ((16, 2), (32, 2), (32, 2), (32, 1))]
    architecture = {"nc": 2, "backbone": backbone, "head": [[[3], 1, "Detect", ["nc"]]]}
    (root / "small.yaml").write_text(json.dumps(architecture))
    weights = write_untrained(str(root / "small.yaml"), ("car", "person"), root / "base.pt")
    config = {
        "expert": {"weights": weights, "depth": "all"},
        "train": {"steps": 200, "batch_size": 4, "image_size": 96, "lr": 0.01, "mosaic": 0},
        "domains": {**domains(box_scenes, "day"), "night": {"data": box_scenes / "night", "train": {"steps": 1}}},
    }
    experiment, (day, _) = sequence(config, root / "work", "fine_tuning")
    branch, checkpoint = Branch.load(day.experts[""], experiment.plan.objects), torch.load(weights, weights_only=False)
    *layers, head = checkpoint["model"].model
    for own, learned in zip((*layers, head.cv2, head.cv3), (*branch.layers, *branch.head.towers.values()), strict=True):
        own.load_state_dict(learned.state_dict())
    torch.save(checkpoint, weights)
    train = {**config["train"], "steps": 60}
    return {
        **shuttles,
        "expert": {"weights": weights},
        "train": train,
        "compare": {"old_data": box_scenes / "day"},
    }, root


def drift_on_old_classes(experiment, systems):
    images = frames(experiment.targets["base"].split)
    before, after = (system.load(experiment.plan.objects, CPU).raw(images)[0].scores.sigmoid() for system in systems)
    return (after - before).abs().sum()


def test_fine_tuning_a_detector_forgets(trained):
    config, root = trained
    experiment, systems = sequence(config, root / "work", "fine_tuning")
    before, after = (
        score_expert(s.load(experiment.plan.objects, CPU), experiment.targets["base"].split)["map50"] for s in systems
    )
    assert before > 15 and after < 0.5 * before


@pytest.mark.parametrize(("method", "weight"), [("ewc", 1e6), ("lwf", 1)])
def test_the_term_reduces_drift_and_vanishes_at_weight_zero(trained, method, weight):
    config, root = trained
    plain = sequence(config, root / "work", "fine_tuning")
    assert sequence(config, root / "work", method, f"compare.{method}=0")[1] == plain[1]
    held = sequence(config, root / "work", method, f"compare.{method}={weight}")
    assert drift_on_old_classes(*held) < 0.7 * drift_on_old_classes(*plain)


def test_yolo_baselines_for_domains_get_no_help_from_the_base(shuttles, box_scenes, tmp_path):
    config = {**shuttles, "domains": domains(box_scenes, "day", "night"), "compare": {"of": "domains"}}
    experiment, systems = sequence(config, tmp_path, "fine_tuning", "train.steps=2")
    day, night = (experiment.plan.objects.get_tensors(system.experts[""].weights) for system in systems)
    assert not any(torch.equal(day[name], night[name]) for name in day if name.endswith("0.conv.weight"))
    last = systems[-1].experts[""]
    assert last.classes == last.root.classes and not last.architecture.get("kept_by_base")


def test_without_old_data_ewc_and_joint_training_say_so(shuttles, compare_here, tmp_path):
    left_out = compare_here(shuttles, tmp_path, dry_run=True)["left_out"]
    assert list(left_out) == ["ewc", "joint"] and all("compare.old_data" in reason for reason in left_out.values())
    with pytest.raises(ConfigError, match="ilt is no method"):
        compare_here(shuttles, tmp_path, "compare.methods=ilt")


def test_old_data_of_one_split_is_never_both_learned_and_scored(shuttles, tmp_path):
    old = write_scenes(tmp_path / "old", "day", train=0, val=6, task="detection")
    experiment = open_experiment(
        load_config({**shuttles, "store": tmp_path, "compare": {"old_data": old}}), str(tmp_path / "w")
    )
    learned, scored = ({e.image for e in data.split.examples} for data in (experiment.old, experiment.targets["base"]))
    assert len(learned) == len(scored) == 3 and not learned & scored
