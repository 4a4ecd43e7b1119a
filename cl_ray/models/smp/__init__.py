"""Semantic segmentation, with any model of segmentation_models_pytorch."""
