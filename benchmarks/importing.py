"""The least that any script on smp must do before it can predict."""

import segmentation_models_pytorch  # noqa: F401
