"""From bytes to partitions of cells. It knows nothing of models."""
