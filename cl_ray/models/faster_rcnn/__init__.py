"""torchvision's Faster R-CNN on a timm encoder with a feature pyramid: the PSS paper's detection expert."""
