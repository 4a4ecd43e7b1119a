import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
from PIL import Image

import cl_ray
from cl_ray.core.errors import ConfigError
from cl_ray.core.tensors import IMAGENET
from cl_ray.data import IGNORE, read_image
from cl_ray.data.scenes import CLASSES, generate_scene
from cl_ray.models.smp.augmentation import _crop
from cl_ray.models.smp.network import Segmenter
from tests.stores import QUICK, domains, learn_here

FRAME = generate_scene("day", 77).image


def test_every_kind_of_image_gives_the_same_answer(segmentation_store, tmp_path):
    model = cl_ray.load(segmentation_store)
    Image.fromarray(FRAME).save(path := tmp_path / "frame.png")
    first, *others = model.predict([FRAME, path, str(path), path.read_bytes(), Image.open(path)])
    assert (first.domain, first.classes, set(first.scores)) == ("day", CLASSES, {"day", "night"})
    assert np.mean(first.mask == generate_scene("day", 77).mask) > 0.75
    assert all(other == first and np.array_equal(other.mask, first.mask) for other in others)
    assert model.predict([]) == []
    assert model.predict(FRAME, domain="night").domain == "night"
    with pytest.raises(cl_ray.ClRayError, match="Did you mean night"):
        model.predict(FRAME, domain="nigth")


@pytest.mark.parametrize("shape", [(1, 1), (37, 301), (301, 37), (1300, 2101)])
def test_the_mask_has_the_frames_own_size(segmentation_store, shape):
    assert cl_ray.load(segmentation_store).predict(np.zeros((*shape, 3), np.uint8)).mask.shape == shape


def test_the_fast_path_agrees_with_fp32(segmentation_store):
    fast, exact = (cl_ray.load(segmentation_store, precision).predict(FRAME) for precision in ("auto", "fp32"))
    assert fast.scores == exact.scores
    assert np.mean(fast.mask == exact.mask) >= 0.995


def test_logits_stay_at_the_decoders_resolution():
    architecture = {"arch": "deeplabv3plus", "encoder": "tu-resnet18", "options": {}, "outputs": 3}
    segmenter = Segmenter(architecture, {**IMAGENET, "long_side": 64}).eval()
    assert segmenter(torch.zeros(1, 3, 32, 64, dtype=torch.uint8)).shape == (1, 3, 8, 16)


@pytest.mark.parametrize("seed", range(8))
def test_crops_keep_labels_on_their_pixels(seed):
    mask = (np.add.outer(np.arange(120) // 40, np.arange(160) // 40) % 2).astype(np.uint8)
    image, labels = _crop(np.dstack([mask * 255] * 3), mask, (128, 96), np.random.default_rng(seed))
    seen = image[..., 0].reshape(48, 2, 64, 2).mean((1, 3)) > 127
    assert np.mean((seen == labels)[labels != IGNORE]) > 0.98


@pytest.mark.parametrize(
    ("arch", "encoder"), [("Unet", "resnet18"), ("fpn", "tu-mobilenetv3_small_050"), ("segformer", "mit_b0")]
)
def test_other_architectures(tmp_path, scenes, arch, encoder):
    expert = {"arch": arch, "encoder": encoder, "pretrained": False}
    learn_here({**QUICK, "store": tmp_path, "expert": expert, "domains": domains(scenes, "day")})
    assert cl_ray.load(tmp_path).predict(FRAME[:101, :77]).mask.shape == (101, 77)


@pytest.mark.parametrize("saved_as", ["folder", "state dict", "lightning"])
def test_an_adopted_model_keeps_its_outputs_exactly(store, scenes, tmp_path, saved_as):
    torch.manual_seed(0)
    own, weights = smp.Unet("resnet18", encoder_weights=None, classes=3).eval(), tmp_path / "own"
    if saved_as == "folder":
        own.save_pretrained(weights)
    else:
        state = own.state_dict()
        torch.save(
            state if saved_as == "state dict" else {"state_dict": {f"net.{k}": v for k, v in state.items()}}, weights
        )
    expert = {} if saved_as == "folder" else {"arch": "unet", "encoder": "resnet18"}
    fog = {"data": scenes / "fog/images/train", "adopt": weights, "classes": ["a", "b", "c"], "expert": expert}
    assert learn_here({"store": store, "domains": {"fog": fog}})["fog"].status == "published"

    frame = read_image(scenes / "fog/images/val/0000.png")
    mean, std = (torch.tensor(IMAGENET[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = own.predict(((torch.tensor(frame).permute(2, 0, 1) / 255 - mean) / std)[None].contiguous()).argmax(1)[0]
    answer = cl_ray.load(store).predict(frame)
    assert (answer.domain, answer.classes) == ("fog", ("a", "b", "c"))
    assert np.array_equal(answer.mask, expected)
    with pytest.raises(ConfigError, match="tells 3 classes apart, but 2 are named"):
        learn_here({"store": store, "domains": {"fog": {**fog, "classes": ["a", "b"]}}})


@pytest.mark.parametrize("tampered", [{"encoder": "tu-local-dir:/tmp"}, {"options": {"checkpoint_path": "x.pt"}}])
def test_a_stored_architecture_is_checked_before_it_is_built(tampered):
    architecture = {"arch": "unet", "encoder": "tu-resnet18", "options": {}, "outputs": 2, **tampered}
    with pytest.raises(ConfigError):
        Segmenter(architecture, {**IMAGENET, "long_side": 64})
