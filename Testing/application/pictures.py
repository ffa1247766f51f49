"""Make the user guide's pictures, and the icon: python -m Testing.application.pictures"""

import io

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont
from PyQt5 import QtCore

from DLRegistrationLib.phantoms import chest_pair, head_pair

from . import session
from .nodes import volume_node
from .user import User

_OUT = session.ROOT / "docs" / "pictures"
_SIDE = 380


def _view(slicer, name, caption):
    picture = Image.fromarray(slicer.render(name, _SIDE).astype(np.uint8))
    ImageDraw.Draw(picture).text(
        (8, 6), caption, "white", ImageFont.load_default(15), stroke_width=2, stroke_fill="black"
    )
    return picture


def _save(name, user, views, columns):
    user.turn()
    user.window.adjustSize()
    user.window.resize(user.window.width(), user.window.layout().heightForWidth(user.window.width()))
    user.turn()
    buffer = QtCore.QBuffer()
    user.window.grab().save(buffer, "PNG")
    panel = Image.open(io.BytesIO(buffer.data().data()))
    height = max(panel.height, _SIDE * -(-len(views) // columns))
    picture = Image.new("RGB", (panel.width + _SIDE * min(columns, len(views)), height), panel.getpixel((0, 0))[:3])
    picture.paste(panel)
    for number, view in enumerate(views):
        picture.paste(view, (panel.width + number % columns * _SIDE, number // columns * _SIDE))
    picture.quantize(
        255, Image.Quantize.FASTOCTREE if not views else Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE
    ).save(_OUT / f"{name}.png", optimize=True)


def _icon():
    """Two heads not quite aligned."""
    layers = []
    for colour, (x, y) in (("magenta", (-36, 24)), ("lime", (36, -24))):
        layers.append(Image.new("RGB", (512, 512)))
        draw = ImageDraw.Draw(layers[-1])
        draw.ellipse((116 + x, 76 + y, 396 + x, 436 + y), colour)
        draw.ellipse((196 + x, 166 + y, 316 + x, 346 + y), "black")
    icon, corners = ImageChops.add(*layers), Image.new("L", (512, 512))
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, 511, 511), 80, 255)
    icon.putalpha(corners)
    icon.resize((128, 128), Image.Resampling.LANCZOS).save(session.ROOT / "Resources/Icons/DLRegistration.png")


def main():
    _OUT.mkdir(exist_ok=True)
    _icon()
    slicer = session.start()
    user, head = User(slicer), head_pair()

    def after(view, caption, **picks):
        for name, text in picks.items():
            user.pick(name, text)
        user.wait()
        return _view(slicer, view, caption)

    volume_node(head.fixed, "Planning CT")
    volume_node(head.moving, "CBCT 1")
    user.register()
    user.click("before")
    views = [after("Yellow", "Before")]
    user.click("after")
    views += [after("Yellow", "After"), after("Yellow", "Difference, after", mode="Diff")]
    user.click("before")
    views.insert(2, after("Yellow", "Checkerboard, before", mode="Checker"))
    user.click("after")
    after("Red", "", mode="Fusion, magenta")
    _save("cbct", user, views, 2)

    slicer.close_scene()
    for name, diaphragm_mm in {"0%": 20, "20%": 13, "80%": 9}.items():
        chest = chest_pair(diaphragm_mm)
        volume_node(chest.fixed, f"Chest {name}")
    volume_node(chest.moving, "Chest 50%")
    user.register()
    user.click("before")
    views = [after("Green", "Before")]
    user.click("after")
    views += [
        after("Green", "Jacobian", mode="Jacobian"),
        after("Green", "After, with contours", mode="Fusion, magenta", field="Contours"),
    ]
    views.insert(1, after("Green", "After, with arrows", field="Arrows"))
    _save("4dct", user, views, 2)
    user.leave()


if __name__ == "__main__":
    main()
