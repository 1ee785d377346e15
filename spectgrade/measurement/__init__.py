"""From a source to a checked and measured scan. Knows nothing of learning."""
