"""Errors that a user can put right."""


class UltraError(Exception):
    """Bad input. The message names the file, the cause and the remedy, and is shown as it is."""


def describe_os_error(error: OSError, usual_place: object = None) -> str:
    place = error.filename or usual_place
    cause = f"{error.strerror or error}. Check the path, rights and free space."
    return f"{place}: {cause}" if place else cause
