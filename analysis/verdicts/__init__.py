"""Whether one recipe beats another, given the luck of seeds and of test examples."""
