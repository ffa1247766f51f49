"""The self-test: both workflows on phantoms, through the real worker. It leaves the scene's own nodes alone."""

from collections.abc import Callable
from functools import partial

from ..geometry import Volume
from ..phantoms import chest_pair, head_pair
from ..scene.nodes import Node, remove
from ..scene.space import through
from ..scene.volumes import add_volume, copied
from ..scene.wording import WINDOWS
from ..steps import finish
from .logic import Logic

_MOST_ERROR_MM = 0.5


def run(logic: Logic, say: Callable[[str], object]) -> None:
    for name, make, register in (
        ("head", head_pair, logic.register_rigid),
        ("chest", chest_pair, logic.register_deformable),
    ):
        say(f"Registering the {name} phantom")
        phantom = make()
        scans = [_node(phantom.fixed, f"Self-test {name}, fixed"), _node(phantom.moving, f"Self-test {name}, moving")]
        result = None
        try:
            result = register(*scans)
            (pair,) = result.pairs
            error_mm = phantom.mean_error_mm(partial(through, pair.transform.GetTransformFromParent()))
            if not (pair.verdict == "ok" and error_mm < _MOST_ERROR_MM):
                raise AssertionError(f"The {name} phantom is {error_mm:.2f} mm off, with the verdict {pair.verdict}.")
            logic.show(pair, mode="magenta-green")
            say(f"The {name} phantom is {error_mm:.2f} mm off, on the {pair.record['device']}")
        finally:
            logic.settings.update(mode="off")
            logic.display.release()
            if result:
                result.remove()
            for node in scans:
                remove(node)
    say("The self-test passed")


def _node(volume: Volume, name: str) -> Node:
    return add_volume(finish(copied(volume)), name, WINDOWS["all"][1])
