import shutil

import pytest

from cl_ray.config import load_config
from cl_ray.core.errors import ClRayError
from cl_ray.data.scenes import CLASSES
from cl_ray.tasks.tune.search import Search
from cl_ray.tasks.tune.space import Space
from cl_ray.tasks.tune.sweep import Sweep
from cl_ray.tasks.tune.trial import Trial


@pytest.fixture
def class_config(tmp_path, box_scenes, yolo_checkpoint):
    classes = {"shuttle": {"data": box_scenes / "shuttle"}}
    return {"store": tmp_path / "store", "expert": {"weights": yolo_checkpoint}, "new_classes": classes}


def search(space, trials, score):
    config = {"store": "s", "new_classes": {"van": {"data": "d"}}, "tune": {"space": space, "trials": trials}}
    searcher, done = Search(Space(load_config(config))), []
    for number in range(searcher.budget):
        point = searcher.next(done)
        done.append(Trial(number, point, "completed", {4: score(point)}))
    return [trial.point for trial in done]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tune.space.train.lr=[]", "list of choices"),
        ("tune.space.train.lr={low: 1, high: 0.1}", "rising range"),
        ("tune.space.train.lr={low: 0, high: 0.1, log: true}", "rising range"),
        ("tune.space.train.lr=[0.1, -1]", "train.lr: should be greater than 0"),
        ("tune.space.specialist.bridge.alpa=[1]", "Did you mean alpha"),
        ("tune.space.specialist.bridge.kernel=[3, 4]", "kernel: should be 1, 3"),
        ("tune.space.specialist.depth=[neck, 99]", "no layer 99"),
        ("tune.space.expert.weights=[./absent.pt]", "absent.pt.*does not exist"),
        ("tune.space.resources.cpus=[1, 2]", "no setting of how shuttle is learned"),
        ("tune.target=shutle", "Did you mean shuttle"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(tmp_path, class_config, override, message):
    with pytest.raises(ClRayError, match=message):
        Sweep(load_config(class_config, [override]), str(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_a_file_of_the_users_is_not_overwritten(tmp_path, class_config):
    (tmp_path / "best.yaml").write_text("mine")
    with pytest.raises(ClRayError, match="is not from `cl-ray tune`"):
        Sweep(load_config(class_config), str(tmp_path))


def test_a_point_changes_the_target_alone():
    domains = {"day": {"data": "d"}, "dusk": {"data": "d", "train": {"lr": 0.5}}}
    config = {"store": "s", "domains": domains, "tune": {"target": "dusk", "space": {"train.lr": [0.1]}}}
    changed = Space(load_config(config)).at({"train.lr": 0.1})
    assert (changed.domain("day").train.lr, changed.domain("dusk").train.lr) == (None, 0.1)


def test_a_small_space_is_tried_once_through_from_the_configs_own_values():
    space = {"specialist.bridge.enabled": [False, True], "train.seed": {"low": 0, "high": 2}}
    points = [tuple(point.values()) for point in search(space, 50, lambda point: point["train.seed"])]
    assert points[0] == (True, 0)
    assert sorted(points) == [(enabled, seed) for enabled in (False, True) for seed in range(3)]


def test_the_search_closes_in_on_the_optimum():
    key = "specialist.bridge.alpha"
    points = search({key: {"low": 0, "high": 10}}, 30, lambda point: -abs(point[key] - 8.5))
    assert sum(abs(point[key] - 8.5) < 1 for point in points[15:]) >= 8  # By chance, 3 would be.


def test_trials_never_see_the_frames_that_are_reported(tmp_path, scenes, class_config):
    domain_config = {"store": tmp_path / "store", "classes": CLASSES, "domains": {"day": {"data": scenes / "day"}}}
    of_class, of_domain = (
        Sweep(load_config(config), str(tmp_path / "out")).planner.plan({}).spec
        for config in (class_config, domain_config)
    )
    assert not of_class.reported
    for splits in ((of_class.train, of_class.held_out), (of_domain.train, of_domain.validation)):
        trained, scored = ({example.image for example in split.examples} for split in splits)
        assert scored and not trained & scored
        assert all("/train/" in image for image in trained | scored)


def test_a_changed_sweep_has_another_record(tmp_path, scenes):
    data = shutil.copytree(scenes / "day", tmp_path / "day")
    config = {"store": tmp_path / "store", "classes": CLASSES, "domains": {"day": {"data": data}}}

    def record(*overrides):
        return Sweep(load_config(config, overrides), str(tmp_path / "out")).store.location

    first = record()
    assert record("tune.trials=40", "resources.cpus=1") == first
    assert first not in (record("train.steps=7"), record("tune.space.train.lr=[0.1, 0.2]"))
    shutil.copy(*sorted((data / "images/train").iterdir())[:2])
    assert record() != first
