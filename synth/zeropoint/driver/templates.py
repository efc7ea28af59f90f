"""Text files that lie beside a module, with `@name@` where a value goes."""

import re
from importlib import resources


def fill(package: str, name: str, /, **values: object) -> str:
    template = resources.files(package).joinpath(name).read_text()
    return re.sub(r"@(\w+)@", lambda found: str(values[found[1]]), template)
