"""The exception for errors that the user can fix."""


class EngineError(ValueError):
    """A checkpoint, option or request that the engine refuses. The message names the cause."""
