"""The base class of user-facing errors."""


class MastheadError(Exception):
    """One line that names the file or setting, the cause and the fix. Printed without a traceback."""
