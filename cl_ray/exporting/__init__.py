"""A store as ONNX graphs, with the JSON and the small runner that drive them."""
