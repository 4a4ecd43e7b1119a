import numpy as np
import pytest

from cl_ray.config import RouterSettings
from cl_ray.core.hardware import CPU
from cl_ray.core.results import Route
from cl_ray.data import list_images, read_image
from cl_ray.data.scenes import generate_scene
from cl_ray.engine.jobs import Job, Session
from cl_ray.inference.routing import Cameras
from cl_ray.models.routers import ROUTERS, router_class
from cl_ray.models.routers.autoencoder import Autoencoder
from cl_ray.store import Store


def fit(kind, folder, images, steps=150):
    """Gives a function that builds the router among any of the domains."""
    store = Store(folder)
    record = router_class(kind).create(store.objects)
    parts = {
        name: router_class(kind).fit(
            record, frames, RouterSettings(steps=steps), Session(store, Job(name, name, None))
        )[0]
        for name, frames in images.items()
    }
    return lambda *names: router_class(kind)(record, store.objects, {name: parts[name] for name in names}, CPU)


def judge(router, frames):
    """The domain of each frame, and the share of them that is unknown."""
    distances = np.array([router.distances(frame) for frame in frames])
    nearest = distances.argmin(1)
    return np.array(router.domains)[nearest], np.mean(distances.min(1) > router.thresholds[nearest])


def fresh(condition):
    return [generate_scene(condition, 1000 + seed).image for seed in range(20)]


@pytest.fixture(scope="module", params=ROUTERS)
def among(request, tmp_path_factory, scenes):
    images = {name: list_images(str(scenes / name / "images/train")) for name in ("night", "fog")}
    return fit(request.param, tmp_path_factory.mktemp("router"), images)


def test_frames_go_to_their_own_domain(among):
    for condition in ("night", "fog"):
        domains, unknown = judge(among("night", "fog"), fresh(condition))
        assert np.mean(domains == condition) >= 0.9
        assert unknown <= 0.35


def test_an_unlearned_condition_is_unknown(among):
    assert judge(among("night"), fresh("day"))[1] >= 0.9


def test_the_order_of_learning_does_not_matter(among):
    one, other, frame = among("night", "fog"), among("fog", "night"), fresh("rain")[0]
    np.testing.assert_allclose(one.distances(frame), other.distances(frame)[::-1], rtol=1e-5)
    np.testing.assert_allclose(one.thresholds, other.thresholds[::-1], rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (17, 301), (333, 7), (720, 1281)])
def test_any_frame_size(among, shape):
    assert np.isfinite(among("night", "fog").distances(np.full((*shape, 3), 90, np.uint8))).all()


def test_the_autoencoder_is_the_papers():
    assert sum(parameter.numel() for parameter in Autoencoder().parameters()) == 35_435


def test_a_camera_ignores_a_flash_and_follows_a_change():
    day, night = Route("day", False, {"day": 10, "night": 40}), Route("night", False, {"day": 40, "night": 10})
    cameras = Cameras()
    frames = [day] * 3 + [night] * 2 + [day] * 3 + [night] * 6
    assert [cameras.steady("north", route, ["day", "night"]).domain for route in frames] == ["day"] * 12 + ["night"] * 2
    assert cameras.steady("south", day, ["day", "night"]).domain == "day"
    assert cameras.steady("north", Route("day", False, {"day": 40}), ["day"]).domain == "day"


def test_camvid_is_routed_and_other_footage_is_unknown(real, tmp_path):
    conditions = ("day", "dusk", "sun", "overcast")
    among = fit("statistics", tmp_path, {c: list_images(f"{real}/data/camvid/{c}/images/train") for c in conditions})

    def frames(folder):
        return map(read_image, list_images(f"{real}/data/{folder}"))

    judged = {c: judge(among(*conditions), frames(f"camvid/{c}/images/val")) for c in conditions}
    assert np.mean([np.mean(domains == c) for c, (domains, _) in judged.items()]) >= 0.9
    assert np.average([unknown for _, unknown in judged.values()], weights=[len(d) for d, _ in judged.values()]) <= 0.1
    assert judge(among(*conditions), frames("bdd/night/images"))[1] >= 0.9
    assert judge(among("day"), frames("camvid/dusk/images"))[1] >= 0.8


def test_a_condition_that_was_learned_from_a_few_frames_is_known(real, tmp_path):
    def frames(name, split="train"):
        return list_images(str(real / "data" / name / "images" / split))

    night = frames("bdd/night")
    learned = {"day": frames("camvid/day")[::2], "sun": frames("camvid/sun"), "dusk": frames("camvid/dusk")[:5]}
    among = fit("statistics", tmp_path, {**learned, "night": night[:20]})
    later_dusk, later_night = (list(map(read_image, each)) for each in (frames("camvid/dusk")[42:], night[20:40]))
    assert judge(among("day", "sun", "dusk"), later_dusk)[1] <= 0.1
    assert judge(among("day", "sun", "dusk"), later_night)[1] >= 0.8
    assert judge(among("day", "sun", "night"), later_night)[1] <= 0.1
