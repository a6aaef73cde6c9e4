"""Optional packages, which are imported only when they are used."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Imports `module`, or raises an ImportError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{module}.".startswith(f"{error.name}."):
            raise  # the package is there, and something that it needs is not
        message = f"this needs {error.name}: pip install 'rowdeal[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None
