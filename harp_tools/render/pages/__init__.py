"""What our self-contained HTML pages share: their frame, their numbers and their pictures."""

import re
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from PIL import Image

from harp_core import HarpError
from harp_tools.io.images import read_image


class Picture(NamedTuple):
    jpeg: str  #: In base64; blank if there is a problem.
    problem: str = ""
    size: tuple[int, int] = (0, 0)  #: The width and height before it was shrunk.


def _template(path: Path) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, path.parents[1], Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.tests["known"] = known
    return environment.get_template(path.name)


def render(template: Path, **values: Any) -> str:
    """A template that extends `base.html.j2`, with all users' text escaped. Write it as UTF-8."""
    return _template(template).render(**values)


def macros(template: Path, **values: Any) -> Any:
    return _template(template).make_module(values)


def known(value: Any) -> bool:
    return value is not None and value == value


def number(value: Any, form: str = ",.0f", missing: str = "undefined") -> str:
    form = re.sub(r"^\+?(?=,?\.)", r"\g<0>z", form)  # no minus on a rounded 0
    return format(value, form).replace("-", "−") if known(value) else missing


def unplaced(message: str, path: str | Path) -> str:
    """The message with the file's name in place of its path, since a page gets passed on."""
    return message.replace(str(path), Path(path).name)


def picture(path: str | Path, side: int) -> Picture:
    """An image file, at most `side` pixels long."""
    try:
        image = read_image(path)
    except HarpError as error:
        return Picture("", unplaced(str(error), path))
    size = image.size
    image.thumbnail((side, side))
    return Picture(jpeg(image), size=size)


def jpeg(image: Image.Image) -> str:
    image.info.clear()  # Pillow would copy the file's comment, which can name a patient
    image.save(buffer := BytesIO(), "JPEG", quality=70, optimize=True)
    return b64encode(buffer.getvalue()).decode()
