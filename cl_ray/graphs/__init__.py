"""Networks as ONNX graphs, for exports and for the compiled back ends."""
