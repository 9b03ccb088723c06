"""The base of every error that a user can put right."""


class UltraError(Exception):
    """Bad input. The message names the file, the cause and the remedy, and is shown as it is."""
