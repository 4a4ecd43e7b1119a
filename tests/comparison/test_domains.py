import json
import shutil

import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import cl_ray
from cl_ray.core.errors import ClRayError, ConfigError
from cl_ray.data.scenes import CLASSES
from tests.stores import domains, learn_here


@pytest.fixture(scope="module")
def config(roads, scenes, tmp_path_factory):
    """Night's labels swap sky and road, so that even a briefly trained network has something to forget."""
    night = shutil.copytree(scenes / "night", tmp_path_factory.mktemp("swapped") / "night")
    swap = {CLASSES.index("sky"): CLASSES.index("road"), CLASSES.index("road"): CLASSES.index("sky")}
    for mask in night.glob("masks/*/*"):
        Image.open(mask).point(lambda value: swap.get(value, value)).save(mask)
    roads = {**roads, "domains": {**roads["domains"], "night": {"data": night}}}
    replay = {name: scenes / name / "images/train" for name in ("day", "night")}
    train = {"steps": 40, "batch_size": 4, "image_size": 64, "lr": 0.005}
    return {**roads, "train": train, "compare": {"replay": replay, "unseen": domains(scenes, "fog")}}


@pytest.fixture(scope="module")
def out(tmp_path_factory, compare_here, config):
    compare_here(config, folder := tmp_path_factory.mktemp("compared"))
    return folder


@pytest.fixture(scope="module")
def report(out):
    return json.loads((out / "report.json").read_text())


def means(report, table):
    rows = report["tables"][table]["rows"]
    return {row: {column: cell["mean"] for column, cell in cells.items()} for row, cells in rows.items()}


def test_fine_tuning_forgets_and_experts_do_not(report):
    scores, steps = means(report, "scores"), means(report, "steps fine_tuning")
    assert steps["after night"]["day"] < steps["after day"]["day"] - 5
    assert scores["single_task"]["(forgetting)"] == scores["default_given"]["(forgetting)"] == 0
    falls = [steps[f"after {name}"][name] - steps["after rain"][name] for name in ("day", "night")]
    assert scores["fine_tuning"]["(forgetting)"] == pytest.approx(sum(falls) / 2)
    gain = report["tables"]["scores"]["rows"]["fine_tuning"]["day"]["gain"]
    assert gain == pytest.approx(scores["fine_tuning"]["day"] - scores["single_task"]["day"])


def test_replay_keeps_more_than_fine_tuning(report):
    kept = {method: means(report, f"steps {method}")["after night"]["day"] for method in ("replay", "fine_tuning")}
    assert kept["replay"] > kept["fine_tuning"]


def test_budgets_are_equal_and_jobs_are_shared(report):
    assert {cost["steps"] for cost in report["costs"]} == {120}
    users = {job["name"]: job["methods"] for job in report["jobs"]}
    assert set(users["single_task day"]) == set(report["methods"]) - {"joint"}
    assert users["single_task night"] == ["single_task", "pss"]
    assert users["fine_tuning night"] == ["fine_tuning", "default", "default_given"]
    size = {cost["method"]: cost["megabytes"] for cost in report["costs"]}
    assert size["single_task"] == pytest.approx(3 * size["joint"])


def test_the_default_is_what_the_product_learns(report, config, tmp_path):
    for name, domain in config["domains"].items():
        learn_here({**config, "store": tmp_path / "store", "domains": {name: domain}})
    scored, scores = cl_ray.evaluate(tmp_path / "store")["domains"], means(report, "scores")
    for name, score in scored.items():
        assert (scores["default"][name], scores["default_given"][name]) == (score["miou"], score["miou_given"])
        assert means(report, "routing default")[name][name] == score["routing_accuracy"]


def test_unseen_data_is_scored_by_each_expert_and_router(report):
    assert {"single_task/day", "single_task/rain", "pss", "default", "joint"} <= means(report, "unseen").keys()
    routes = means(report, "routing pss")["fog"]
    assert routes["day"] + routes["night"] + routes["rain"] == pytest.approx(100)


def test_parquet_holds_the_same_figures(report, out):
    assert pq.read_table(out / "scores.parquet")["miou"].to_pylist() == [row["miou"] for row in report["scores"]]
    figures = {
        (r["table"], r["row"], r["column"]): r["mean"] for r in pq.read_table(out / "tables.parquet").to_pylist()
    }
    assert figures["scores", "pss", "night"] == means(report, "scores")["pss"]["night"]


def test_another_seed_reuses_the_first(report, out, config, compare_here, tmp_path):
    moved = shutil.copytree(out, tmp_path / "moved")
    again = compare_here(config, moved, "compare.methods=joint", "compare.seeds=[0, 1]")
    assert [job["reused"] for job in again["jobs"]] == [True, False]
    first, second = (row["miou"] for row in again["scores"] if row["data"] == "day")
    assert first == means(report, "scores")["joint"]["day"] != second
    cell = again["tables"]["scores"]["rows"]["joint"]["day"]
    assert cell == pytest.approx({"mean": (first + second) / 2, "std": abs(first - second) / 2**0.5})
    assert not (moved / "unused").exists() and not list(moved.rglob("checkpoint*"))


def test_both_pages_stand_alone_in_a_browser(report, out, segmentation_store, scenes, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    data = {"day": scenes / "day", name: scenes / "fog"}
    scored = cl_ray.evaluate(segmentation_store, data, report=tmp_path / "store.html")
    assert scored == cl_ray.evaluate(segmentation_store, data)
    expected = {
        out / "report.html": [f"{means(report, 'scores')['pss']['night']:.1f}", "After each step", "Time and size"],
        tmp_path / "store.html": [f"{scored['miou']:.1f}", name, "By class"],
    }
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for path, texts in expected.items():
            page.goto(path.as_uri())
            assert [text for text in [*texts, "Worst", "Routing"] if text not in page.inner_text("body")] == []
            assert page.evaluate("document.images.length && [...document.images].every(i => i.naturalWidth)")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri() for path in expected]


def test_a_method_without_its_data_is_left_out(roads, compare_here, tmp_path):
    plan = compare_here(roads, tmp_path / "out", "domains.day.keep=[sky, road]", dry_run=True)
    assert "compare.replay" in plan["left_out"]["replay"] and "compare.class_map" in plan["left_out"]["joint"]
    assert not (tmp_path / "out").exists()


def test_a_failed_method_leaves_the_others_their_report(roads, compare_here, tmp_path):
    with pytest.raises(ClRayError, match="ilt night failed"):
        compare_here(roads, tmp_path, "compare.methods=[fine_tuning, ilt]", "compare.ilt=1e300")
    report = json.loads((tmp_path / "report.json").read_text())
    assert list(report["left_out"]) == ["ilt"] and list(means(report, "scores")) == ["fine_tuning"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("compare.methods=finetuning", "Did you mean fine_tuning"),
        ("compare.methods=ewc", "no method for domains"),
        ("compare.methods=replay", "needs frames that stand for day, night"),
        ("compare.seeds=[]", "compare.seeds"),
        ("compare.of=classes", "nothing to compare"),
        ("compare.replay.nigth=x", "Did you mean night"),
        ("compare.unseen.day.data=x", "also names something that is learned"),
        ("compare.class_map={car: carr}", "Did you mean car"),
        ("domains.day.init=rain", "does not come before it"),
        ("domains.rain.expert.arch=unet", "share one network"),
        ("domains.day.adopt=model.pt", "trains every expert"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(roads, compare_here, tmp_path, override, message):
    with pytest.raises(ConfigError, match=message):
        compare_here(roads, tmp_path / "out", override)
    assert not (tmp_path / "out").exists()
