"""The error that stands for a user's mistake rather than ours."""


class InputError(Exception):
    """A wrong call, file or setting. The message is whole: it names the place, the cause and the fix."""
