"""A model in forms that run without Python: an ONNX graph, or a SQL query."""
