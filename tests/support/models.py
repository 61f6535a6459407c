"""Real architectures, small enough to train in a test."""

MODEL_TYPES = ("bert", "roberta", "distilbert", "gpt2", "llama")


class Shelf:
    def __init__(self, folder):
        self._folder = folder

    def __call__(self, kind, classes=None, masked_lm=False):
        from shiftsweep.trainables.testing.tiny import save_tiny_model

        folder = self._folder / "-".join([kind, *(classes or []), *["masked"] * masked_lm])
        if not folder.exists():
            save_tiny_model(folder, kind, classes, masked_lm)
        return folder
