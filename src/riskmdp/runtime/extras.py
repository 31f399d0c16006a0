"""Libraries that only some features need."""

from importlib.util import find_spec

from riskmdp.errors import MissingExtra


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(f'This needs {module}. In the riskmdp folder, run: pip install ".[{extra}]"', name=module)
