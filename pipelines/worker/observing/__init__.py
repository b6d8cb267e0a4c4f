"""Records what each test file reads, so that its result can be reused while that is unchanged."""
