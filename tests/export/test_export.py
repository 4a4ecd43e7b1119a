"""An export, run where torch cannot be imported, against the store that it came from."""

import itertools
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.hardware import CPU
from cl_ray.core.resizing import resize
from cl_ray.core.tensors import to_batch
from cl_ray.data import read_image
from cl_ray.inference.runner.model import BrokenExport, ExportedModel
from cl_ray.models.yolo.adoption import write_untrained
from cl_ray.models.yolo.arbitration import Arbitration, Likeness
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.specialists.second_look import Embedder
from cl_ray.store import Store
from cl_ray.store.changes import publish
from cl_ray.tasks import export
from tests.stores import QUICK, domains, learn_here

WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "cl_ray", "pydantic", "onnx", "PIL", "ultralytics"]))
runpy.run_module("runner", run_name="__main__", alter_sys=True)
"""


def pictures(folder, *datasets, sizes=((160, 128), (333, 187), (97, 211))):
    """Validation frames at their own size and at odd ones, and a frame of noise."""
    frames = [np.random.default_rng(0).integers(256, size=(90, 121, 3), dtype=np.uint8)]
    for dataset in datasets:
        paths = sorted((dataset / "images/val").iterdir())
        frames += [cv2.resize(cv2.imread(str(path)), size) for path, size in zip(paths, sizes, strict=False)]
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number}.png"), frame)
    return [folder / f"{number}.png" for number in range(len(frames))]


def same_answers(store, out, images, **options):
    """Gives the product's predictions, once the runner's are shown to match them."""
    flags = [f"--{name}={value}" for name, value in {**options, "masks": out.parent / "masks"}.items()]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *images, *flags], cwd=out, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    model = cl_ray.load(store, precision="fp32")
    predictions = [model.predict(image, **options) for image in images]
    for line, expected in zip(done.stdout.splitlines(), predictions, strict=True):
        answer = json.loads(line)
        assert (answer["domain"], answer["unknown"]) == (expected.domain, expected.unknown)
        assert (answer["version"], tuple(answer["classes"])) == (expected.version, expected.classes)
        assert answer["scores"] == pytest.approx(expected.scores, rel=5e-3)
        if expected.mask is not None:
            assert (cv2.imread(answer["mask"], cv2.IMREAD_UNCHANGED) == expected.mask).mean() >= 0.999
            continue
        assert len(answer["detections"]) == len(expected.detections)
        for found in expected.detections:
            box, score = pytest.approx(list(found.box), abs=0.05), pytest.approx(found.score, abs=1e-3)
            assert {**vars(found), "box": box, "score": score} in answer["detections"]
    return predictions


def test_segmentation_experts_and_the_statistics_router(tmp_path, store, scenes):
    out = tmp_path / "out"
    result = CliRunner().invoke(app, ["export", str(store), "--out", str(out), "--json"])
    assert json.loads(result.stdout) == json.loads((out / "export.json").read_text())
    images = pictures(tmp_path, scenes / "day", scenes / "night", sizes=((160, 128), (97, 211), (2101, 700)))
    twelve_bits = cv2.imread(str(images[1]), cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 15
    cv2.imwrite(str(deep := tmp_path / "deep.png"), twelve_bits)
    predictions = same_answers(store, out, [*images, deep])
    assert {p.domain for p in predictions} == {"day", "night"} and {p.unknown for p in predictions} == {True, False}
    assert len(np.unique(predictions[1].mask)) > 2

    (out / "experts/notes.txt").write_text("mine")
    cl_ray.remove(store, "night")
    assert list(cl_ray.export(store, out)["domains"]) == ["day"]
    assert sorted(path.name for path in (out / "experts").iterdir()) == ["day.onnx", "notes.txt"]


def test_an_adopted_model_and_the_autoencoder_router(tmp_path, scenes):
    torch.manual_seed(0)
    model = smp.UPerNet("tu-test_resnet", encoder_weights=None, classes=1, decoder_channels=8)
    with torch.no_grad():  # Settles BatchNorm's statistics, without which an untrained model sees one class.
        for _ in range(30):
            model(torch.randn(2, 3, 64, 64))
    model.save_pretrained(tmp_path / "model")
    store, out = tmp_path / "store", tmp_path / "out"
    frames = {"data": scenes / "day/images", "adopt": tmp_path / "model", "classes": ["sky", "ground"]}
    night = {**frames, "data": scenes / "night/images"}
    learn_here(
        {"store": store, "router": {"kind": "autoencoder", "steps": 5}, "domains": {"day": frames, "night": night}}
    )
    cl_ray.export(store, out)
    predictions = same_answers(store, out, pictures(tmp_path, scenes / "day", scenes / "night"))
    assert any(0.01 < p.mask.mean() < 0.99 for p in predictions) and len(predictions[0].scores) == 2

    (out / "router.onnx").write_text("mine")
    with pytest.raises(cl_ray.ClRayError, match=r"router\.onnx is not as"):
        cl_ray.export(store, out)
    assert (out / "router.onnx").read_text() == "mine"


def excite(towers, bias=-2.5):
    """An untrained classifier finds nothing. This one finds something in a few of every hundred cells."""
    for tower in towers:
        torch.nn.init.normal_(tower[2].weight, std=0.25)
        torch.nn.init.constant_(tower[2].bias, bias)


def excitable_base(path, frames):
    checkpoint = torch.load(write_untrained("yolo11n.yaml", ("bus", "car", "person"), path), weights_only=False)
    for layer in checkpoint["model"].train().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    checkpoint["model"](to_batch([resize(frame, (128, 128)) for frame in frames]) / 255)
    excite(checkpoint["model"].model[-1].cv3)
    torch.save(checkpoint, path)
    return path


def excite_shuttle(location, frame):
    """Opens its bridge too, and gives it a second look, none of which two steps would earn."""
    store = Store(location)
    version = store.live(manifest := store.manifest(), "class")["shuttle"]
    branch, weights = Branch.load(version.networks[0], store.objects), Embedder.store(store.objects)
    excite(branch.head.towers["class"], bias=-1)
    for bridge in branch.bridges:
        torch.nn.init.normal_(bridge.projection.weight, std=0.3)
    (embedding,) = Embedder(weights, store.objects, CPU).embed(frame, [(0, 0, 99, 99)])
    rule = Arbitration(
        "fitted", {"shuttle": 0.15}, {"shuttle": ["car"]}, {"shuttle": Likeness(embedding.tolist(), 0.3, 0.2)}
    )
    specialist = branch.save(store.objects).model_copy(update={"embedder": weights, "arbitration": rule.to_json()})
    publish(store, version.model_copy(update={"networks": (specialist,)}), manifest.entries["shuttle"])


def test_a_yolo_expert_with_a_specialist_and_its_second_look(tmp_path, box_scenes):
    store, out = tmp_path / "store", tmp_path / "out"
    images = pictures(tmp_path, box_scenes / "shuttle", box_scenes / "day")
    frames = [read_image(image) for image in images]
    config = {
        "store": store,
        "expert": {"weights": excitable_base(tmp_path / "base.pt", frames), "depth": "head"},
        "specialist": {"depth": "head", "arbitration": "none"},
        "train": {"steps": 2, "batch_size": 2, "image_size": 128},
        "domains": domains(box_scenes, "day"),
        "new_classes": domains(box_scenes, "shuttle"),
    }
    learn_here(config)
    excite_shuttle(store, frames[1])
    cl_ray.export(store, out)
    found = [detection for p in same_answers(store, out, images) for detection in p.detections]
    assert {detection.label for detection in found} == {"bus", "car", "person", "shuttle"}
    assert any(detection.base_label for detection in found)
    same_answers(store, out, images[1:3], domain="day", confidence=0.1)


def test_faster_rcnn_with_a_pinned_base_and_the_fallback(tmp_path, box_scenes, yolo_checkpoint):
    store, out = tmp_path / "store", tmp_path / "out"
    common = {"store": store, "train": QUICK["train"]}
    specialist = {"expert": {"weights": yolo_checkpoint}, "specialist": {"depth": "head", "bridge": {"context": "box"}}}
    learn_here({**common, **specialist, "new_classes": domains(box_scenes, "shuttle")})
    expert = {"arch": "faster_rcnn", "encoder": "tu-test_resnet", "pretrained": False}
    learn_here({**common, "expert": expert, "domains": domains(box_scenes, "day")}, force=True)
    index = cl_ray.export(store, out)
    assert len(index["domains"]["day"]["detectors"]) == 2
    predictions = same_answers(store, out, pictures(tmp_path, box_scenes / "day"))
    assert {p.domain for p in predictions} == {"base", "day"} and any(p.detections for p in predictions)


def test_a_folder_with_someone_elses_index_is_refused(tmp_path, segmentation_store):
    (tmp_path / "export.json").write_text("[1, 2]")
    with pytest.raises(cl_ray.ClRayError, match="is not from `cl-ray export`"):
        cl_ray.export(segmentation_store, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["export.json"]


def test_a_network_that_onnx_cannot_hold_is_refused_whole(tmp_path, scenes, capfd):
    expert = {"arch": "pspnet", "encoder": "tu-test_resnet", "pretrained": False}
    learn_here({**QUICK, "store": tmp_path / "store", "expert": expert, "domains": domains(scenes, "day")})
    with pytest.raises(cl_ray.ClRayError, match=r"day\.onnx cannot be written as an ONNX graph"):
        cl_ray.export(tmp_path / "store", tmp_path / "out")
    assert not (tmp_path / "out").exists() and not capfd.readouterr().out


def test_an_export_cut_at_any_step_is_the_old_one_or_refused_and_can_be_run_again(tmp_path, store, scenes, monkeypatch):
    frame, old, new = read_image(min((scenes / "day/images/val").iterdir())), tmp_path / "old", tmp_path / "new"
    cl_ray.export(store, old)
    opened = Store(store)
    live = opened.live(manifest := opened.manifest(), "domain")
    renamed = live["night"].networks[0].model_copy(update={"classes": live["day"].networks[0].classes[::-1]})
    publish(opened, live["day"].model_copy(update={"networks": (renamed,)}), manifest.entries["day"])
    cl_ray.remove(store, "night")
    index = cl_ray.export(store, new)
    monkeypatch.setattr(
        export, "_build", lambda model, folder: shutil.copytree(new, folder, dirs_exist_ok=True) and index
    )

    def answer(folder):
        prediction = ExportedModel(folder).predict(frame, domain="day")
        return prediction.classes, prediction.mask.tobytes()

    def cut(step, left):
        def until_killed(*arguments):
            if next(left) == 0:
                raise KeyboardInterrupt
            step(*arguments)

        return until_killed

    # The index, the router, the expert, the removal of night, and the index again.
    for steps in range(5):
        out, left = shutil.copytree(old, tmp_path / str(steps)), itertools.count(steps, -1)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            for name in ("write", "discard"):
                patch.setattr(export, name, cut(getattr(export, name), left))
            cl_ray.export(store, out)
        if steps == 0:
            assert answer(out) == answer(old) != answer(new)
        else:
            with pytest.raises(BrokenExport, match="is unfinished"):
                answer(out)
        assert cl_ray.export(store, out) == index == ExportedModel(out).index
        assert [path.name for path in (out / "experts").iterdir()] == ["day.onnx"]
        assert (out / "experts/day.onnx").read_bytes() == (new / "experts/day.onnx").read_bytes()
        shutil.rmtree(out)

    shutil.copy(new / "experts/day.onnx", old / "experts")
    with pytest.raises(BrokenExport, match=r"day\.onnx is missing, or does not match its checksum"):
        answer(old)
