import json
import subprocess
import sys

import numpy as np
import pytest

from cl_ray.core.hardware import CPU
from cl_ray.distributed.doctor import _mismatches
from cl_ray.models.kinds import KINDS
from cl_ray.models.smp.expert import SmpExpert
from cl_ray.tasks import doctor


def test_this_machine_works():
    done = subprocess.run([sys.executable, "-m", "cl_ray", "doctor", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (node,) = json.loads(done.stdout)["nodes"]
    assert [kind["kind"] for kind in node["kinds"]] == list(KINDS)
    assert all(kind["training_speed"] > 0 and kind["prediction_ms"] > 0 for kind in node["kinds"])


@pytest.mark.parametrize(("fault", "problem"), [("wrong", "answer differently on cpu"), ("fails", "KeyError: 'cuDNN'")])
def test_a_faulty_device_is_a_problem(monkeypatch, fault, problem):
    def predict(self, frames, confidence=None):
        if fault == "fails":
            raise KeyError("cuDNN")
        return [random.integers(3, size=frame.shape[:2], dtype=np.uint8) for frame in frames]

    random = np.random.default_rng(0)
    monkeypatch.setattr(doctor, "KINDS", {"smp": KINDS["smp"]})
    monkeypatch.setattr(SmpExpert, "predict", predict)
    (found,) = doctor.examine(CPU).problems
    assert problem in found


def test_nodes_must_have_the_same_libraries_but_for_patches_and_builds():
    ours = {"torch": "2.14.1", "timm": "1.0.32", "ray": "2.61.0"}
    problems = _mismatches({"torch": "2.14.0+cpu", "timm": "0.9.2"}, ours)
    assert [problem.partition(",")[0] for problem in problems] == ["it has timm 0.9.2", "it has ray (none)"]
