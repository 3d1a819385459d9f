"""The one exception that bad input raises."""


class SnapcubeError(ValueError):
    """Bad input. The message is one line that names the file, the cause and, where known, the fix."""
