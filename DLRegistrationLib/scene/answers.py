"""Putting carried contours, maps, doses, tables and plots into the scene."""

import numpy as np

from ..clinic.answers import Answers
from ..steps import Steps
from ..words import as_file_name
from .carried import replace_carried
from .charts import put_chart, put_table
from .nodes import Node
from .outgoing import carried_node
from .results import Result
from .segments import add_segmentation
from .volumes import add_volume, copied
from .wording import WINDOWS


def put_answers(result: Result, answers: Answers) -> Steps[dict[str, Node]]:
    """The nodes by name. Each replaces the result's earlier one, but for segments that have been edited."""
    nodes, roles = {}, ["fixed", *(f"moving{pair.number}" for pair in result.pairs)]
    for role, segments in zip(roles, answers.segments, strict=True):
        name, node = f"Carried to {result.entry(role)['name']}", carried_node(result, role)
        if segments and not node:
            node = result.adopt(f"{role}Carried", add_segmentation(name, result.scan(role).shown_node))
            node.GetDisplayNode().SetVisibility(role == "fixed")  # the views show the fixed scan's space
        if node:
            yield from replace_carried(node, segments)
            nodes[name] = node
    for name, volume in answers.volumes.items():
        role, shown = f"volume-{as_file_name(name[-60:])}", (yield from copied(volume))
        if node := result.node.GetNodeReference(role):
            shown.put_in(node)
        else:
            some = volume.thinned(4).voxels
            window = WINDOWS["all"][1] if some.min() < -500 else (0, float(np.quantile(some, 0.999)) or 1)
            node = result.adopt(role, add_volume(shown, name, window))
        nodes[name] = node
    nodes |= {name: put_table(result, name, table) for name, table in answers.tables.items()}
    return nodes | {plot.title: put_chart(result, f"plot{number}", plot) for number, plot in enumerate(answers.plots)}
