"""The default settings of an expert on a shared backbone, and its budget."""

from cl_ray.models.base import Budget

ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"
DEFAULTS = {
    "expert": {"arch": "shared", "encoder": ENCODER, "max_size": 644},
    "train": {"batch_size": 12, "weight_decay": 0.05},
}
CROP_PATCHES = 8


def reliance(frames: int, parent_frames: int) -> float:
    """How far a decoder can rely on its parent: fully, if that has learned from at least as many frames."""
    return min(1.0, parent_frames / frames)


def decoder_budget(frames: int, parent_frames: int, patch: int) -> Budget:
    """Between a short tuning of the parent and a training from nothing. Both grow with the data."""
    relied = reliance(frames, parent_frames)
    steps = relied * (25 + frames) + (1 - relied) * (400 + 2 * frames)
    return Budget(round(relied * 3e-3 + (1 - relied) * 8e-3, 5), round(steps), image_size=CROP_PATCHES * patch)
