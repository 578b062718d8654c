"""Errors that a user can mend. Each is also the built-in error that a caller would catch."""


class UserError(Exception):
    """Its message gives the cause and the remedy, so the command prints it without a traceback."""


class BadValueError(UserError, ValueError):
    pass


class BadTypeError(UserError, TypeError):
    pass


class MissingPathError(UserError, FileNotFoundError):
    pass


class PathTakenError(UserError, FileExistsError):
    pass


class StorageError(UserError, OSError):
    pass


class MissingExtraError(UserError, ImportError):
    pass
