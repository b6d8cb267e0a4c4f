"""The one exception that the engine raises for something that its user can put right."""


class EngineError(ValueError):
    """A checkpoint, option or request that the engine refuses. The message names the cause."""
