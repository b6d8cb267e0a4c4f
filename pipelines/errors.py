"""The base class of errors that the user can fix."""


class InputError(Exception):
    """A wrong argument, file or setting. The message is shown as is, so it names the cause and the fix."""
