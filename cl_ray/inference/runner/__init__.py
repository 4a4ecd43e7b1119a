"""Runs a cl-ray export with numpy, OpenCV and ONNX Runtime alone."""

from cl_ray.inference.runner.model import ExportedModel as Model

__all__ = ["Model"]
