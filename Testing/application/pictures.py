"""Make the user guide's pictures, and the icon: python -m Testing.application.pictures"""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont
from PyQt5 import QtCore

from DLRegistrationLib.phantoms import chest_pair, head_pair
from Testing import exports
from Testing.courses import write_course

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
    picture = Image.new(
        "RGB",
        (panel.width + max(view.width for view in views) * min(columns, len(views)), height),
        panel.getpixel((0, 0))[:3],
    )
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


def _fold(user, name):
    user.find(f"{name} section").collapsed = True


def _exported_plot(user, folder, pattern):
    user.click("export", folder)
    user.wait()
    _fold(user, "export")
    (plot,) = map(Image.open, folder.glob(f"registration-1/{pattern}"))
    return [plot.resize((plot.width // 2, plot.height // 2), Image.Resampling.LANCZOS)]


def _write_breath(folder):
    for number, (label, diaphragm_mm) in enumerate(
        {"0%": 20, "17%": 13, "33%": 4, "67%": 3, "83%": 11, "50%": 0}.items()
    ):
        images = exports.images_of_volume(
            chest_pair(diaphragm_mm).fixed, False, SeriesNumber=number + 1, SeriesDescription=f"T={label}"
        )
        exports.write_images(images, folder / str(number))
    tumour = exports.ball((-72, 25, -15), 10, exports.heights_of(images))
    exports.save(exports.structure_set(images, {"GTV": tumour}), folder / "targets")
    return folder


def main():
    _OUT.mkdir(exist_ok=True)
    _icon()
    slicer = session.start()
    from DLRegistrationLib.scene.layers import look_at, show_alone
    from DLRegistrationLib.scene.scans import scan_nodes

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

    with tempfile.TemporaryDirectory() as folder:
        slicer.close_scene()
        user.click("course")
        user.click("course folder", write_course(Path(folder, "course")))
        user.wait()
        user.register()
        views = [after("Yellow", "Fraction 1, after")]
        _fold(user, "review")
        _save("course", user, views + _exported_plot(user, Path(folder), "trend-shifts.png"), 1)

        slicer.close_scene()
        user.click("deformable")
        user.click("phase folder", _write_breath(Path(folder, "breath")))
        user.wait()
        user.register()
        user.pick("gate from", "33%")
        user.pick("gate to", "67%")
        user.click("maps")
        user.wait()
        user.pick("mode", "Off")
        user.wait()
        (mip,) = (node for node in scan_nodes() if node.GetName() == "MIP")
        show_alone(mip)
        look_at(np.array([0, 25, 0]), 300, np.array([-72, 25, -15]))
        views = [_view(slicer, "Green", "The MIP")]
        _fold(user, "review")
        _save("motion", user, views + _exported_plot(user, Path(folder, "breath"), "plot-1*.png"), 1)
    user.leave()


if __name__ == "__main__":
    main()
