"""Kinds of column, the schema that a model stores, and the encoder that makes its inputs."""
