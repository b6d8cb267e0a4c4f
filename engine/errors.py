"""The exceptions for errors that the user can fix."""


class EngineError(ValueError):
    """A checkpoint, option or request that the engine refuses. The message names the cause."""


class TooLongError(EngineError):
    """A request that needs more positions than the model has, or more of the KV cache than there is."""
