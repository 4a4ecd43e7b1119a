import multiprocessing
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from cl_ray.core.errors import ClRayError, StoreError
from cl_ray.core.hardware import Hardware
from cl_ray.engine import checkpoints
from cl_ray.engine.batches import Batches, Decoded
from cl_ray.engine.jobs import Job, Session
from cl_ray.engine.loop import fit
from cl_ray.engine.schedule import Schedule
from cl_ray.store import Store
from tests.gpu import pretend_gpu


class Toy(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(0.1), nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(4))

    def forward(self, batch):
        return (self.layers(batch["x"]).float() - 1).square().mean()


def noise(count=9, size=4):
    return Batches(
        count, size, 0, lambda indices, step, rng: {"x": torch.tensor(rng.random((len(indices), 3, 5, 5), "f"))}
    )


def session(folder, listener=lambda progress: None):
    return Session(Store(folder), Job("toy", "key", None), listener, checkpoint_seconds=0)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(tmp_path, optimizer):
    schedule, unbroken, resumed = Schedule(30, 0.01, optimizer, average=True), Toy(), Toy()
    fit(unbroken, noise(), schedule, session(tmp_path / "a"))

    def interrupt(progress):
        if progress.step == 17:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(Toy(), noise(), schedule, session(tmp_path / "b", interrupt))
    assert fit(resumed, noise(), schedule, session(tmp_path / "b"))["resumed_from"] == 17
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("count", "size"), [(9, 4), (1, 8), (5, 1)])
def test_a_last_batch_of_one_image_trains(tmp_path, count, size):
    assert fit(Toy(), noise(count, size), Schedule(6, 0.01), session(tmp_path))["steps"] == 6


def test_workers_split_each_epoch_between_them():
    batches = Batches(12, 4, 0, lambda indices, step, rng: indices)
    assert sorted(i for step in range(3) for rank in (0, 1) for i in batches.at(step, rank, 2)) == list(range(12))


def test_training_stops_at_the_wanted_loss(tmp_path):
    assert fit(Toy(), noise(), Schedule(900, 0.1, stop_below=0.002), session(tmp_path))["steps"] < 200


def test_a_boosted_part_moves_that_much_faster(tmp_path):
    toy, before = Toy(), Toy()
    fit(toy, noise(), Schedule(1, 0.01, boosts={toy.layers[3]: 5}), session(tmp_path))
    moved = [(a - b).abs().max().item() for a, b in zip(toy.parameters(), before.parameters(), strict=True)]
    assert [moved[0], moved[-1]] == pytest.approx([0.01, 0.05], rel=0.01)


def test_divergence_is_an_error_and_not_a_model(tmp_path):
    with pytest.raises(ClRayError, match=r"Lower train\.lr"):
        fit(Toy(), noise(), Schedule(20, 1e30, "sgd"), session(tmp_path))


def test_decoded_samples_stay_within_their_budget():
    loads = []
    decoded = Decoded(lambda index: loads.append(index) or (np.zeros(100, np.uint8),), budget=250)
    for index in [0, 1, 2, 3] * 2:
        decoded[index]
    assert loads == [0, 1, 2, 3, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_loaders_fill_one_cache():
    loads = []
    decoded = Decoded(lambda index: loads.append(index) or (np.full(100, index, np.uint8), "label"), budget=350)
    for index in range(4):
        (loader := multiprocessing.get_context("fork").Process(target=decoded.__getitem__, args=[index])).start()
        loader.join()
    assert [decoded[index][0][0] for index in range(4)] == [0, 1, 2, 3]
    assert loads == [3]


def test_training_does_not_wait_for_slow_storage_and_the_last_checkpoint_arrives(tmp_path, monkeypatch):
    trained, write, written = threading.Event(), checkpoints.write, []

    def slow(*arguments):
        assert trained.wait(60)
        written.append(write(*arguments))

    monkeypatch.setattr(checkpoints, "write", slow)
    fit(Toy(), noise(), Schedule(12, 0.01), session(tmp_path, lambda progress: progress.step == 12 and trained.set()))
    assert len(written) <= 2
    assert fit(Toy(), noise(), Schedule(12, 0.01), session(tmp_path))["resumed_from"] == 12


def test_a_checkpoint_that_cannot_be_written_fails_the_job(tmp_path):
    (tmp_path / "jobs").touch()
    with pytest.raises(StoreError, match=r"checkpoint\.safetensors cannot be written"):
        fit(Toy(), noise(), Schedule(2, 0.01), session(tmp_path))


def test_a_gpu_is_waited_for_at_every_tenth_step_and_still_reports_each(tmp_path):
    reported = []
    with pretend_gpu() as gpu:
        on_gpu = replace(session(tmp_path, reported.append), hardware=gpu.hardware, checkpoint_seconds=999)
        fit(Toy(), noise(), Schedule(25, 0.01), on_gpu)
    assert [progress.step for progress in reported] == list(range(1, 26))
    assert gpu.waits == len([1, 10, 20, 25])


class InFp16(Hardware):
    dtype = torch.float16


class Faint(nn.Linear):
    """Its gradients are too small for fp16."""

    def forward(self, batch):
        return super().forward(batch["x"]).float().mean() * 1e-7


def test_fp16_scales_the_loss_and_resumes_in_another_precision(tmp_path):
    faint, in_fp16 = Faint(5, 1), replace(session(tmp_path), hardware=InFp16("cpu"))
    before = faint.bias.item()
    fit(faint, noise(), Schedule(1, 0.1), in_fp16)
    assert faint.bias.item() == pytest.approx(before - 0.1, abs=0.02)
    for steps, hardware in ((2, in_fp16), (3, session(tmp_path)), (4, in_fp16)):
        assert fit(faint, noise(), Schedule(steps, 0.1), hardware)["resumed_from"] == steps - 1


def test_a_gpu_without_bf16_takes_fp16():
    with pretend_gpu(bf16=False) as gpu:
        assert (gpu.hardware.dtype, gpu.hardware.in_fp32().dtype) == (torch.float16, torch.float32)
