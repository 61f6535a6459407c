"""Data augmentation, which adds edited copies of the training texts."""
