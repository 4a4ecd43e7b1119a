"""What `train` learns, skips, stages and refuses. The jobs run in this process."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cl_ray
from cl_ray.config import DataSpec
from cl_ray.core.errors import ClRayError, DataError
from cl_ray.data.scenes import CLASSES, generate_scene, write_scenes
from cl_ray.learning.datasets import checked
from cl_ray.learning.requests import domain_config
from cl_ray.store import Store
from cl_ray.store.objects import TENSORS
from tests.stores import QUICK, domains, learn_here


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def statuses(outcomes):
    return {name: outcome.status for name, outcome in outcomes.items()}


def test_adding_a_domain_leaves_earlier_files_and_masks_bit_identical(store, scenes):
    frames = [generate_scene(condition, 5).image for condition in ("day", "night")]
    files, before = contents(store), cl_ray.load(store).predict(frames)
    fog = learn_here({**QUICK, "store": store, "domains": domains(scenes, "fog")})["fog"]
    assert files.items() <= contents(store).items()
    for old, new in zip(before, cl_ray.load(store).predict(frames), strict=True):
        assert (old.domain, old.version) == (new.domain, new.version)
        assert np.array_equal(old.mask, new.mask)
    assert fog.parent.startswith("day@")
    assert fog.metrics["drift"] == {name: {"frames": 24, "changed": 0, "drawn": 0} for name in ("day", "night")}
    assert not list((store / "jobs").iterdir())


def test_identity_is_settings_and_contents_and_never_paths(tmp_path, scenes):
    data = shutil.copytree(scenes / "day", tmp_path / "day")
    config = {**QUICK, "store": tmp_path / "store", "domains": {"day": {"data": data}}}
    first = learn_here(config)["day"]

    def would(*overrides):
        outcome = learn_here(config, *overrides, dry_run=True)["day"]
        return outcome.status, outcome.reason

    assert would(f"domains.day.data={scenes / 'day'}", "resources.cpus=1") == ("skipped", "already learned")
    assert would("train.lr=0.5") == ("planned", "train.lr changed")
    Image.new("L", (160, 128)).save(data / "masks/train/0000.png")
    assert would() == ("planned", "data changed")
    assert learn_here(config, force=True)["day"].version != first.version

    cl_ray.rollback(config["store"], "day")
    assert statuses(learn_here(config)) == {"day": "skipped"}
    assert cl_ray.load(config["store"]).domains["day"].id == first.version
    assert statuses(learn_here(config, force=True)) == {"day": "published"}
    shutil.rmtree(data)
    assert would() == ("skipped", "already learned; its data is gone")
    with pytest.raises(DataError, match=r"train\.lr changed"):
        would("train.lr=0.5")


def test_retraining_a_parent_leaves_its_children(tmp_path, scenes):
    config = {
        **QUICK,
        "store": tmp_path,
        "domains": {"fog": {"data": scenes / "fog", "init": "day"}, **domains(scenes, "day")},
    }
    outcomes = learn_here(config)
    assert outcomes["fog"].parent == f"day@{outcomes['day'].version}"
    assert statuses(learn_here(config, "domains.day.train.seed=1", dry_run=True)) == {
        "day": "planned",
        "fog": "skipped",
    }


def test_a_domain_may_have_its_own_classes(store, scenes):
    classes = [*(f"far {name}" if name == "sky" else name for name in CLASSES), "rickshaw"]
    learn_here({**QUICK, "store": store, "domains": {"fog": {"data": scenes / "fog", "classes": classes}}})
    model = cl_ray.load(store)
    assert [len(model.predict(generate_scene(c, 5).image).classes) for c in ("day", "fog")] == [
        len(CLASSES),
        len(classes),
    ]
    scores = cl_ray.evaluate(store)
    assert scores["confusion"]["fog"] == {"day": 0, "fog": 6, "night": 0}
    assert scores["miou"] == scores["miou_given"]
    assert scores["domains"]["fog"]["iou"]["road"] > 50


def test_a_domain_that_draws_frames_away_stays_staged(store, tmp_path):
    twin = write_scenes(tmp_path / "twin", "day", train=24, val=0, seed=50)
    outcome = learn_here({**QUICK, "store": store, "domains": {"twin": {"data": twin}}})["twin"]
    assert outcome.status == "staged"
    assert "of day's 24 held-out frames" in outcome.reason
    assert "twin" not in cl_ray.load(store).domains
    cl_ray.promote(store, "twin")
    assert "twin" in cl_ray.load(store).domains


def test_a_clearly_worse_replacement_stays_staged(store, scenes):
    config = {**QUICK, "store": store, "domains": {"day": {"data": scenes / "day", "init": "pretrained"}}}
    assert "where the live version scores" in learn_here(config)["day"].reason
    assert [row["status"] for row in cl_ray.describe(store)["domains"]] == ["live", "staged", "live"]
    assert statuses(learn_here(config)) == {"day": "skipped"}
    assert statuses(learn_here(config, force=True)) == {"day": "published"}


def test_a_failing_domain_stops_only_its_children(tmp_path, scenes):
    broken = {"data": scenes / "day", "train": {"steps": 9, "lr": 1e30}}
    listed = {"day": broken, "fog": {"data": scenes / "fog", "init": "day"}, **domains(scenes, "night")}
    with pytest.raises(cl_ray.LearningFailed, match="day failed: the loss became") as failure:
        learn_here({**QUICK, "store": tmp_path, "domains": listed})
    assert {o.name: o.status for o in failure.value.outcomes} == {
        "day": "failed",
        "night": "published",
        "fog": "failed",
    }
    assert list(cl_ray.load(tmp_path).domains) == ["night"]


def test_add_domain_inherits_the_stores_settings_only_where_safe(tmp_path, scenes):
    learn_here({**QUICK, "ignore": [9, 255], "store": tmp_path, "domains": domains(scenes, "day")})
    same = domain_config(tmp_path, "fog", {"data": str(scenes / "fog"), "train": {"epochs": 3}})[0].domain("fog")
    assert (same.classes, same.ignore, same.train.steps, same.train.image_size) == (CLASSES, (9, 255), None, 64)
    wider = domain_config(tmp_path, "fog", {"data": str(scenes / "fog"), "classes": list("abcdefghijk")})[0].domain(
        "fog"
    )
    assert wider.ignore == (255,)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=3", "train.stpes: there is no such setting. Did you mean steps?"),
        ("train.steps=many", "train.steps: should be a valid integer"),
        ("train.steps", "is not KEY=VALUE"),
        ("domains.fog.data=/no/such/folder", "/no/such/folder, the data of fog, is empty or does not exist"),
        ("classes=[sky,road]", "but there are 2 classes"),
        ("domains={'../x': {data: x}}", "'../x' cannot be a name"),
        ("domains.fog.init=dya", "init names 'dya'"),
        ("expert.arch=deeplab3plus", "Did you mean deeplabv3plus?"),
        ("expert.encoder=tu-resnet19", "is unknown"),
        ("router.kind=autoencoder", "keeps its router for life"),
        ("task=detection", "is for segmentation"),
        ("domains={fog: {init: b}, b: {data: x, init: fog}}", "init goes in a circle"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(segmentation_store, scenes, override, message):
    before = sorted(segmentation_store.rglob("*"))
    with pytest.raises(ClRayError) as error:
        learn_here({**QUICK, "store": segmentation_store, "domains": domains(scenes, "fog")}, override)
    assert message in str(error.value)
    assert sorted(segmentation_store.rglob("*")) == before


def test_a_domain_of_one_image_is_refused(tmp_path):
    data = write_scenes(tmp_path / "one", "day", train=1, val=0)
    with pytest.raises(DataError, match="has 1 training image"):
        learn_here({**QUICK, "store": tmp_path / "store", "domains": {"day": {"data": data}}})
    assert not (tmp_path / "store").exists()


def test_a_new_version_is_compared_only_on_frames_that_the_live_one_did_not_train_on(tmp_path):
    data, small = write_scenes(tmp_path / "day", "day", train=96, val=0, size=(64, 48)), tmp_path / "small"
    shutil.copytree(data, small, ignore=lambda _, names: [name for name in names if "0080.png" <= name < "1"])
    config = {**QUICK, "store": tmp_path / "store"}
    learn_here({**config, "domains": {"day": {"data": small}}})
    store = Store(config["store"])
    trained_on = store.trained_on(store.live(store.manifest(), "domain")["day"])
    metrics = learn_here({**config, "domains": {"day": {"data": data}}}, force=True)["day"].metrics
    grown = checked(DataSpec(data=str(data), classes=CLASSES), "segmentation")
    unseen = [sample for sample in grown.split()[1] if grown.report.frame_ids[sample.image] not in trained_on]
    assert metrics["change"]["frames"] == len(unseen) < metrics["frames"]


def test_validation_frames_that_repeat_training_frames_are_left_out_and_counted(tmp_path, scenes):
    data = shutil.copytree(scenes / "day", tmp_path / "day")
    for part in ("images", "masks"):
        for number in (0, 1):
            shutil.copy(data / f"{part}/train/000{number}.png", data / f"{part}/val/copy{number}.png")
    metrics = learn_here({**QUICK, "store": tmp_path / "store", "domains": {"day": {"data": data}}})["day"].metrics
    assert (metrics["frames"], metrics["left_out"]) == (6, {"validation frames that repeat a training frame": 2})


def test_a_version_whose_weights_are_gone_is_learned_again(tmp_path, scenes):
    config = {**QUICK, "store": tmp_path, "domains": domains(scenes, "day", "night")}
    learn_here(config)
    Path(Store(tmp_path).objects.location(cl_ray.load(tmp_path).domains["day"].networks[0].weights, TENSORS)).unlink()
    outcomes = learn_here(config)
    assert statuses(outcomes) == {"day": "published", "night": "skipped"}
    assert outcomes["day"].reason == "its files are missing"
    assert cl_ray.load(tmp_path).predict(generate_scene("day", 5).image, domain="day").mask.any()

    learn_here(config, "domains.day.train.seed=1", force=True)
    cl_ray.rollback(tmp_path, "day")
    cl_ray.gc(tmp_path, keep=1, min_age=0)
    assert learn_here(config, "domains.day.train.seed=1", force=True)["day"].status == "published"
