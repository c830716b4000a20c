"""Self-contained HTML from the package's templates. Every value is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from purse_ros.support.files import write_whole


def write_page(path: Path, template: Path, **values: Any) -> None:
    page = jinja2.Template(template.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined)
    write_whole(path, page.render(values).encode(errors="replace"))
