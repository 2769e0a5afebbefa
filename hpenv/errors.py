"""The error that means "the input is wrong", as opposed to "the program is"."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value, and the cause."""
