"""Self-contained HTML from the package's templates. Every value is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from purse_ros.support.files import write_whole


def write_page(path: Path, template: Path, **values: Any) -> None:
    """The template may include the style sheets and scripts that lie beside it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    write_whole(path, environment.get_template(template.name).render(values).encode(errors="replace"))
