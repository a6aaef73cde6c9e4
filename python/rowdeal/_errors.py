"""What rowdeal raises for bad data. Bad arguments and system faults use Python's own types."""


class Error(Exception):
    """The data cannot be handled as asked."""


class LayoutError(Error):
    """The files do not form one dataset: a part is missing, or names could mean two things."""


class AlignmentError(Error):
    """Row counts that must agree do not."""


class FormatError(Error):
    """A file is damaged, or is not in a format that can be cut into rows."""


class BudgetError(Error):
    """The job needs more memory than it was given."""


class ShortageError(Error, ValueError):
    """There are too few rows, classes or groups for the split that was asked for."""


class InputChangedError(Error):
    """An input changed while it was being read."""


class VerificationError(Error):
    """An output does not hold the rows that it should."""


class StateError(Error, ValueError):
    """A saved state is damaged, too new, or belongs to other data."""


class WindowError(BudgetError):
    """The decoder of the file `args[0]` needs a larger window. Callers widen it and try again."""


class UploadError(OSError):
    """An upload broke off. Its task may succeed if it is run again."""
