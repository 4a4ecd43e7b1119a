"""Checkpoints as training scripts save them."""

import argparse
import collections
import pathlib
import shutil

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch

from cl_ray.config import ExpertSettings
from cl_ray.core.errors import ConfigError
from cl_ray.models.smp.adoption import adopt
from cl_ray.store import Store

EXPERT = ExpertSettings(arch="linknet", encoder="tu-mobilenetv3_small_050")


class AttributeDict(dict):
    pass


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copyfile, (__file__, str(self.path))


def prefixed(prefix, model):
    return {prefix + key: value for key, value in model.state_dict().items()}


def zeros(model):
    return {key: torch.zeros_like(value) for key, value in model.state_dict().items()}


FORMS = {
    "model_state_dict": lambda model: {"epoch": 3, "model_state_dict": model.state_dict(), "optimizer": {"state": {}}},
    "model after its average": lambda model: {"ema": zeros(model), "model": model.state_dict()},
    "numpy": lambda model: {"net": model.state_dict(), "best_iou": np.float64(0.7), "history": np.arange(3)},
    "lightning": lambda model: {
        "state_dict": prefixed("model.", model) | {"mean": torch.zeros(3)},
        "hyper_parameters": AttributeDict(args=argparse.Namespace(lr=0.1), folder=pathlib.Path("runs")),
        "metrics": collections.defaultdict(list, loss=[1.0]),
    },
    "compiled and parallel": lambda model: [prefixed("_orig_mod.module.", model), 3],
    "whole model": lambda model: model,
}


@pytest.fixture(scope="module")
def model():
    return smp.create_model(EXPERT.arch, EXPERT.encoder, encoder_weights=None, classes=3)


def adopted(content, folder):
    torch.save(content, folder / "best.ckpt")
    return adopt(str(folder / "best.ckpt"), EXPERT, ("a", "b", "c"), Store(folder / "store").objects).weights


@pytest.mark.parametrize("form", FORMS)
def test_every_wrapping_gives_the_same_weights(model, tmp_path, form):
    assert adopted(FORMS[form](model), tmp_path) == adopted(model.state_dict(), tmp_path)


def test_no_code_is_run_from_the_file(model, tmp_path):
    plain = adopted(model.state_dict(), tmp_path)
    assert adopted({"model": model.state_dict(), "hook": Touches(tmp_path / "ran")}, tmp_path) == plain
    assert not (tmp_path / "ran").exists()


def test_what_holds_no_model_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="has no segmentation_head"):
        adopted({"epoch": 3}, tmp_path)
    (tmp_path / "notes.pt").write_text("not a checkpoint")
    with pytest.raises(ConfigError, match="is not a state dict"):
        adopt(str(tmp_path / "notes.pt"), EXPERT, ("a", "b"), Store(tmp_path / "store").objects)
