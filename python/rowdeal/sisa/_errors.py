"""What unlearning adds to rowdeal's errors."""

from rowdeal._errors import Error


class DatasetError(Error):
    """The data is not the container's, so its row numbers would name other rows."""


class UntrainedError(Error):
    """A shard has no model for the rows that now survive."""
