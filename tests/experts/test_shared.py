"""Experts on a shared backbone: the sums, what is pooled, and what a store does with them."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cl_ray
from cl_ray.config import Domain, load_config
from cl_ray.core.errors import ClRayError, ConfigError, DataError, StoreError
from cl_ray.data import IGNORE, open_dataset
from cl_ray.data.scenes import CLASSES, generate_scene, write_scenes
from cl_ray.engine.jobs import Session, execute
from cl_ray.inference.runner import Model as Runner
from cl_ray.learning.planning import make_plan
from cl_ray.learning.requests import class_config, domain_config
from cl_ray.models.kinds import kind_for
from cl_ray.models.shared import crops
from cl_ray.models.shared.pooling import pool
from cl_ray.models.shared.statistics import CELLS, Sums, solve
from cl_ray.store import Store
from cl_ray.tasks.tune.planning import TrialPlanner
from cl_ray.tasks.tune.space import Space
from tests.stores import QUICK, domains, learn_here

NAMES = ("road", "sky", "car")
WIDTH = 12
TINY = {"classes": CLASSES, "expert": {"encoder": "test_vit", "pretrained": False}, "train": {"steps": 3}}
WITHOUT_CARS = [name for name in CLASSES if name != "car"]
FRAMES = [generate_scene(condition, 5).image for condition in ("day", "night")]


def patches(seed, frames, present=(0, 1, 2), called=(0, 1, 2)):
    """Frames whose features are noise around their class's own. `called` is the label that each class gets."""
    centres, rng = torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0)), np.random.default_rng(seed)
    for _ in range(frames):
        kinds = torch.from_numpy(rng.choice(present, (6, 8)))
        labels = torch.nn.functional.one_hot(torch.tensor(called)[kinds], 3).permute(2, 0, 1).float()
        noise = torch.from_numpy(rng.normal(0, 0.5, (6, 8, WIDTH))).float()
        yield centres[kinds] + noise, labels.repeat_interleave(CELLS, 1).repeat_interleave(CELLS, 2)


def sums(*arguments, names=NAMES, **options):
    return Sums.of(names, patches(*arguments, **options), torch.ones(3))


def accuracy(head):
    features, labels = next(patches(99, 1))
    said = torch.einsum("hwf,fk->khw", torch.nn.functional.pad(features, (0, 1), value=1).double(), head.mean(2))
    return float((said.argmax(0) == labels[:, ::CELLS, ::CELLS].argmax(0)).double().mean())


@given(st.permutations(range(3)), st.lists(st.integers(1, 4), min_size=3, max_size=3))
def test_summed_statistics_give_the_joint_head_in_any_order(order, sizes):
    parts = [Sums.from_tensors(sums(seed, size).to_tensors()) for seed, size in enumerate(sizes)]
    together = [frame for seed, size in enumerate(sizes) for frame in patches(seed, size)]
    total = parts[order[0]].plus(parts[order[1]]).plus(parts[order[2]])
    torch.testing.assert_close(solve(total), solve(Sums.of(NAMES, together, torch.ones(3))), atol=1e-4, rtol=0)


def test_a_class_that_the_frames_lack_comes_from_another_domain_by_name():
    own, other = sums(1, 5, present=(0, 1)), sums(2, 40, called=(2, 1, 0), names=("Car", "sky", "road"))
    pooled = pool(own, [], {"day": other})
    assert pooled.borrowed.tolist() == [False, False, True] and not pooled.disputed
    assert accuracy(solve(own)) < 0.8 and accuracy(pooled.head) > 0.95


@pytest.mark.parametrize("frames", [5, 24])
@pytest.mark.parametrize("policy", [(2, 1, 0), (0, 1, 0)], ids=["swapped", "merged"])
def test_another_labelling_policy_spoils_nothing(frames, policy):
    blocks = [sums(seed, frames // 2) for seed in (1, 2)]
    own = blocks[0].plus(blocks[1])
    pooled = pool(own, blocks, {"odd": sums(3, 200, called=policy)})
    assert pooled.disputed == {"odd": ["road", "car"]}
    torch.testing.assert_close(pooled.head[:, [0, 2]], solve(own)[:, [0, 2]], atol=1e-12, rtol=0)


def test_held_out_frames_choose_how_much_the_others_count():
    blocks = [sums(seed, 10) for seed in (1, 2)]
    own = blocks[0].plus(blocks[1])
    shifted = Sums.of(NAMES, ((features + 1.5, labels) for features, labels in patches(3, 200)), torch.ones(3))
    weights = [pool(own, blocks, {"other": other}).weights.get("other", 0) for other in (sums(3, 200), shifted)]
    assert weights[0] > 0 == weights[1]


@pytest.mark.parametrize(
    ("expert", "kind"),
    [
        ({}, "shared"),
        ({"max_size": 336}, "shared"),
        ({"encoder": "vit_base_patch14_reg4_dinov2.lvd142m"}, "shared"),
        ({"encoder": "tu-resnet18"}, "smp"),
        ({"arch": "unet"}, "smp"),
        ({"options": {"encoder_output_stride": 8}}, "smp"),
        ({"pretrained": False}, "smp"),
    ],
)
def test_which_settings_mean_a_shared_backbone(expert, kind):
    assert kind_for(Domain(data=".", expert=expert), "segmentation").name == kind


def test_a_store_of_whole_networks_keeps_them_and_can_hold_both_kinds(store, scenes):
    plain = {"store": store, "classes": CLASSES, "train": QUICK["train"]}
    learn_here({**plain, "domains": domains(scenes, "fog")}, force=True)
    learn_here({**plain, **TINY, "domains": domains(scenes, "rain")}, force=True)
    model = cl_ray.load(store)
    assert [model.domains[name].networks[0].root.kind for name in ("fog", "rain")] == ["smp", "shared"]
    assert model.predict(FRAMES[0], domain="rain").mask.shape == FRAMES[0].shape[:2]


@pytest.fixture(scope="module")
def config(tmp_path_factory, scenes):
    """Default settings but for the steps. The labels ignore cars, and night has the fewer frames."""
    root = tmp_path_factory.mktemp("shared")
    night = write_scenes(root / "night", "night", train=8, val=2, seed=1)
    listed = {"night": {"data": night}, **domains(scenes, "day")}
    return {
        "store": root / "store",
        "classes": CLASSES,
        "keep": WITHOUT_CARS,
        "train": {"steps": 10},
        "domains": listed,
    }


@pytest.fixture(scope="module")
def outcomes(config):
    return learn_here(config)


@pytest.fixture
def roads(config, outcomes, tmp_path):
    return shutil.copytree(config["store"], tmp_path / "roads")


def car_masks(folder, seeds):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for seed in seeds:
        scene = generate_scene("day", seed)
        Image.fromarray(scene.image).save(folder / f"images/{seed}.png")
        Image.fromarray(np.uint8(scene.mask == CLASSES.index("car"))).save(folder / f"masks/{seed}.png")
    return {"data": folder, "classes": ["background", "car"]}


def test_one_command_pools_its_domains_and_stores_the_backbone_once(config, outcomes):
    model = cl_ray.load(config["store"])
    day, night = model.domains.values()
    assert outcomes["day"].metrics["miou"] > 70 and night.parent == f"day@{day.id}"
    assert list(night.pooled) == [f"day@{day.id}"] and list(day.pooled) == [f"night@{night.id}"]
    sizes = sorted(path.stat().st_size for path in (config["store"] / "objects").iterdir())
    assert sizes[-1] > 80e6 and sum(sizes[:-1]) < 2 * 12e6
    assert not list((config["store"] / "jobs").iterdir())


def test_a_later_domain_changes_no_other_and_makes_train_redo_nothing(config, roads, tmp_path):
    before = cl_ray.load(roads).predict(FRAMES)
    five = write_scenes(tmp_path / "fog", "fog", train=5, val=3)
    fog = learn_here({**config, "store": roads, "domains": {"fog": {"data": five}}})["fog"]
    assert fog.status == "published" and fog.metrics["change"]["after"] > fog.metrics["change"]["before"]
    assert len(cl_ray.load(roads).domains["fog"].pooled) == 2
    for change in (lambda: None, lambda: cl_ray.remove(roads, "fog")):
        change()
        assert all(
            np.array_equal(a.mask, b.mask) for a, b in zip(before, cl_ray.load(roads).predict(FRAMES), strict=True)
        )
        assert {each.status for each in learn_here({**config, "store": roads}).values()} == {"skipped"}


def test_a_twin_that_draws_frames_away_at_no_cost_is_published(config, roads, tmp_path):
    twin = write_scenes(tmp_path / "twin", "day", train=12, val=0, seed=50)
    outcome = learn_here({**config, "store": roads, "domains": {"twin": {"data": twin}}})["twin"]
    assert outcome.status == "published" and outcome.metrics["drift"]["day"]["drawn"] > 2
    assert outcome.metrics["cross_validated"]["after"] == pytest.approx(
        outcome.metrics["cross_validated"]["before"], abs=5
    )
    cl_ray.rollback(roads, "twin")
    harmful = {"data": twin, "keep": ["sky", "road"]}
    outcome = learn_here({**config, "store": roads, "domains": {"twin": harmful}})["twin"]
    assert outcome.status == "staged" and "would cost day about" in outcome.reason


def test_an_added_class_is_found_everywhere_and_changes_no_other_pixel(config, roads, tmp_path):
    scenes = [generate_scene(condition, seed) for condition in ("day", "night") for seed in (70, 71)]
    frames, before = [scene.image for scene in scenes], cl_ray.load(roads)
    new = {
        "store": roads,
        "train": {"steps": 20},
        "new_classes": {"car": car_masks(tmp_path / "cars", range(200, 208))},
    }
    assert learn_here(new, stage=True)["car"].status == "staged"
    assert "car" not in cl_ray.load(roads).predict(frames[0]).classes
    cl_ray.promote(roads, "car")
    cl_ray.export(roads, tmp_path / "export")
    after, runner = cl_ray.load(roads), Runner(tmp_path / "export")
    for scene, old, answer in zip(scenes, before.predict(frames), after.predict(frames), strict=True):
        found, cars = answer.mask == answer.classes.index("car"), scene.mask == CLASSES.index("car")
        assert (found & cars).sum() > 0.4 * (found | cars).sum()
        assert np.array_equal(answer.mask[~found], old.mask[~found])
        assert np.mean(runner.predict(scene.image).mask == answer.mask) >= 0.995

    more = {**new, "train": {"steps": 2}, "new_classes": {"car": car_masks(tmp_path / "more", range(206, 211))}}
    assert learn_here(more, extend=True)["car"].reason == "extended by 3 frames"
    cl_ray.remove(roads, "car")
    assert np.array_equal(cl_ray.load(roads).predict(frames[0]).mask, before.predict(frames[0]).mask)


def halves(tmp_path, scenes):
    """day's training frames as two datasets, which have four frames in common."""
    folders = [shutil.copytree(scenes / "day", tmp_path / name) for name in ("first", "second")]
    for folder, dropped in zip(folders, (range(14, 24), range(10)), strict=True):
        for path in (path for number in dropped for path in folder.glob(f"*/train/{number:04d}.png")):
            path.unlink()
    return folders


def test_extending_matches_having_had_all_the_frames_and_counts_each_once(tmp_path, scenes):
    def learn(store, data, **options):
        return learn_here({**TINY, "store": tmp_path / store, "domains": {"day": {"data": data}}}, **options)["day"]

    def stored(store):
        objects, version = Store(tmp_path / store).objects, cl_ray.load(tmp_path / store).domains["day"]
        statistics = Sums.from_tensors(objects.get_tensors(version.attachments["statistics"]))
        return statistics, objects.get_arrays(version.router_part)

    first, second = halves(tmp_path, scenes)
    learn("at once", scenes / "day")
    learn("extended", first)
    shutil.rmtree(first)
    assert learn("extended", second, extend=True, force=True).reason == "extended by 10 frames"
    assert learn("extended", second, extend=True).status == learn("extended", first).status == "skipped"
    (ours, our_part), (whole, whole_part) = stored("extended"), stored("at once")
    assert ours.frames == 24 and torch.allclose(ours.area, whole.area)
    assert torch.cosine_similarity(solve(ours).flatten(), solve(whole).flatten(), dim=0) > 0.99
    for key in ("mean", "covariance"):
        np.testing.assert_allclose(our_part[key][0], whole_part[key][0], atol=1e-4)


def test_frames_beyond_one_window_are_all_trained_on_and_never_all_held(tmp_path, scenes, monkeypatch):
    loads, load = [], crops.CropSampler._load
    monkeypatch.setattr(crops, "WINDOW_BYTES", 800_000)
    monkeypatch.setattr(crops.CropSampler, "_load", lambda self, indices: loads.append(indices) or load(self, indices))
    learn_here({**TINY, "store": tmp_path, "train": {"steps": 12}, "domains": domains(scenes, "day")})
    assert sorted(index for window in loads[1:] for index in window) == list(range(24))
    assert max(map(len, loads)) <= 8


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"damaged"), lambda path: path.unlink()])
def test_a_damaged_or_missing_backbone_is_named(config, roads, scenes, tmp_path, damage):
    damage(max((roads / "objects").iterdir(), key=lambda path: path.stat().st_size))
    before = sorted(roads.rglob("*"))
    for wanted in ({"domains": domains(scenes, "fog")}, {"new_classes": {"car": car_masks(tmp_path / "cars", (1, 2))}}):
        with pytest.raises(StoreError, match=r"backbone, vit_small_patch14_reg4_dinov2\.lvd142m, cannot be used"):
            learn_here({"store": roads, "classes": CLASSES, **wanted})
    assert sorted(roads.rglob("*")) == before


def test_what_cannot_be_learned_gets_a_clear_message_and_changes_nothing(roads, segmentation_store, scenes, tmp_path):
    before = sorted(roads.rglob("*"))
    blank = car_masks(tmp_path / "blank", (1, 2, 3))
    for mask in (tmp_path / "blank/masks").iterdir():
        Image.new("L", (160, 128)).save(mask)
    fog, cars = domains(scenes, "fog"), {"car": car_masks(tmp_path / "cars", (1, 2))}
    for config, error, message in [
        ({"domains": {"fog": {"data": blank["data"]}}}, DataError, "hold nothing but sky"),
        ({"new_classes": {"car": blank}}, DataError, "only pixels of background"),
        ({"domains": fog, "expert": {"arch": "shared", "encoder": "tu-resnet18"}}, ConfigError, "cannot be shared"),
        ({"domains": fog, "expert": {"encoder": "vit_smal_patch16_224"}}, ConfigError, "Did you mean vit_small"),
        ({"store": segmentation_store, "new_classes": cars}, ConfigError, "again with expert.arch=shared"),
    ]:
        with pytest.raises(error, match=message):
            learn_here({"store": roads, "classes": CLASSES, **config})
    for store, name, message in ((roads, "fog", "no live domain named"), (segmentation_store, "day", "whole network")):
        with pytest.raises(ClRayError, match=message):
            learn_here({"store": store, "classes": CLASSES, "domains": {name: fog["fog"]}}, extend=True)
    assert sorted(roads.rglob("*")) == before


def outlined(folder, shapes):
    """Two frames as LabelMe saves them."""
    folder.mkdir()
    for seed in (1, 2):
        Image.fromarray(generate_scene("fog", seed).image).save(folder / f"{seed}.png")
        drawn = [{"label": name, "points": points, "shape_type": "polygon"} for name, points in shapes.items()]
        content = {"shapes": drawn, "imagePath": f"{seed}.png", "imageWidth": 160, "imageHeight": 128}
        (folder / f"{seed}.json").write_text(json.dumps(content))
    return str(folder)


def test_what_nobody_painted_is_unlabelled_for_a_domain_and_anything_else_for_a_class(roads, tmp_path):
    top, bottom = [[0, 0], [160, 0], [160, 20], [0, 20]], [[0, 110], [160, 110], [160, 128], [0, 128]]
    config, _ = domain_config(roads, "fog", {"data": outlined(tmp_path / "fog", {"Sky": top, "road": bottom})})
    train = make_plan(config).steps["fog"].expert.spec.train
    assert [name.lower() for name in train.classes] == WITHOUT_CARS
    assert {train.classes[value] if value != IGNORE else None for value in np.unique(train.mask(0))} == {
        "Sky",
        "road",
        None,
    }

    config = class_config(roads, "banner", {"data": outlined(tmp_path / "banner", {"Banner": top})})
    mask = make_plan(config).steps["banner"].jobs["head"].work.spec.train.mask(0)
    assert mask[:19].all() and not mask[22:].any()


def test_an_interrupted_decoder_ends_exactly_as_an_unbroken_one(tmp_path, scenes):
    def interrupt(progress):
        if progress.loss and progress.step == 3:
            raise KeyboardInterrupt

    def run(store, listener=lambda progress: None):
        plan = make_plan(
            load_config({**TINY, "store": tmp_path / store, "domains": domains(scenes, "day")}, ["train.steps=6"])
        )
        plan.objects.flush()
        return execute(Session(plan.store, plan.steps["day"].jobs["expert"], listener, checkpoint_seconds=0), {})

    with pytest.raises(KeyboardInterrupt):
        run("broken", interrupt)
    resumed = run("broken")
    assert resumed["facts"]["resumed_from"] > 0 and resumed["network"] == run("unbroken")["network"]


def tiny(store, data, *overrides, **options):
    return learn_here({**TINY, "store": store, "domains": {"day": {"data": data}}}, *overrides, **options)["day"]


def unsplit(folder, frames, seed=0):
    write_scenes(folder, "day", train=frames, val=0, seed=seed)
    return folder


def test_nothing_drops_learned_frames_in_silence(tmp_path):
    store, first = tmp_path / "store", write_scenes(tmp_path / "first", "day", train=8, val=2)
    tiny(store, first)
    forgot_the_flag = tiny(store, three := unsplit(tmp_path / "three", 3, seed=1))
    assert forgot_the_flag.status == "staged" and "3 frames where the live version has 8" in forgot_the_flag.reason

    tiny(store, three, extend=True, stage=True)
    with pytest.raises(StoreError, match="staged extension"):
        tiny(store, unsplit(tmp_path / "two", 2, seed=2), extend=True)
    cl_ray.promote(store, "day")
    assert cl_ray.evaluate(store)["domains"]["day"]["frames"] == 2
    assert "lacks what --extend has added" in tiny(store, first, "train.steps=2").reason


def test_a_folder_that_has_grown_extends_by_its_new_frames(tmp_path):
    tiny(tmp_path / "store", unsplit(tmp_path / "twenty", 20))
    assert tiny(tmp_path / "store", unsplit(tmp_path / "more", 23), extend=True).reason == "extended by 3 frames"


def test_an_extension_is_renamed_as_the_first_frames_were(roads, tmp_path):
    top, bottom = [[0, 0], [160, 0], [160, 20], [0, 20]], [[0, 110], [160, 110], [160, 128], [0, 128]]
    first, more = (outlined(tmp_path / name, {"heaven": top, "road": bottom}) for name in ("first", "more"))
    learn_here(domain_config(roads, "fog", {"data": first, "rename": {"heaven": "sky"}})[0], force=True)
    assert cl_ray.load(roads).domains["fog"].networks[0].classes == ("sky", "road")
    config, _ = domain_config(roads, "fog", {"data": more}, extend=True)
    assert set(open_dataset(config.domain("fog"), "segmentation").classes) == {"sky", "road"}


def test_train_redoes_nothing_in_a_store_of_both_kinds_or_with_everything_staged(tmp_path, scenes):
    whole = {"data": scenes / "day", "expert": {"arch": "unet"}, "train": QUICK["train"]}
    config = {
        "store": tmp_path / "store",
        "classes": CLASSES,
        "train": {"steps": 1},
        "domains": {"day": whole, "night": {"data": write_scenes(tmp_path / "night", "night", train=3, val=1)}},
        "new_classes": {"vehicle": car_masks(tmp_path / "cars", (1, 2))},
    }
    learn_here(config, stage=True)
    assert {outcome.status for outcome in learn_here(config).values()} == {"skipped"}
    with pytest.raises(ConfigError, match=r"Set tune\.target to a domain"):
        TrialPlanner(Space(load_config(config)))
    assert TrialPlanner(Space(load_config(config, ["tune.target=night"]))).defaults()["train.weight_decay"] == 0.05


def test_a_domain_is_not_scored_as_a_class_that_came_from_its_data(tmp_path):
    day, night = (write_scenes(tmp_path / name, name, train=3, val=2) for name in ("day", "night"))
    config = {**TINY, "store": tmp_path / "store", "domains": {"day": {"data": day}, "night": {"data": night}}}
    learn_here({**config, "new_classes": {"car": {"data": day, "classes": CLASSES}}})
    assert {"sky", "road"} <= cl_ray.evaluate(tmp_path / "store")["domains"]["day"]["iou"].keys()
