"""Runs a cl-ray export with numpy, OpenCV and ONNX Runtime alone."""

from cl_ray.exporting.runner.model import Model

__all__ = ["Model"]
