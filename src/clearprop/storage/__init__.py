"""Models as files: safetensors with versioned JSON metadata, and no pickle."""
