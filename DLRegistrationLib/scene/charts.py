"""A result's tables and plots as nodes."""

import itertools
from collections.abc import Sequence

import numpy as np
import slicer

from ..words import PLOT_COLOURS, Plot, Table, as_file_name
from .nodes import Node, fill_table, remove
from .results import Result


def put_table(result: Result, name: str, table: Table) -> Node:
    node = result.add(f"table-{as_file_name(name)}", "vtkMRMLTableNode", name)
    fill_table(node, table)
    return node


def put_chart(result: Result, role: str, plot: Plot) -> Node:
    """It replaces the result's last chart of that role."""
    chart = result.add(role, "vtkMRMLPlotChartNode", plot.title)
    lines = [
        (name, curve, colour, is_dashed)
        for curves, is_dashed in ((plot.solid, False), (plot.dashed, True))
        for (name, curve), colour in zip(curves.items(), itertools.cycle(PLOT_COLOURS))
    ]
    for number in range(len(lines), chart.GetNumberOfPlotSeriesNodes()):
        for part in ("Curve", "Values"):
            remove(result.node.GetNodeReference(f"{role}{part}{number}"))
    series = []
    for number, (name, (x, y), colour, is_dashed) in enumerate(lines):
        table = result.add(f"{role}Values{number}", "vtkMRMLTableNode", f"{plot.title} {number + 1}")
        fill_table(table, {"x": list(x), "y": list(y)})
        series.append(one := put_series(result, f"{role}Curve{number}", name, table, ("x", "y"), colour))
        one.SetLineStyle(one.LineStyleDash if is_dashed else one.LineStyleSolid)
    x_title = f"{plot.x_title}: {', '.join(plot.ticks)}" if plot.ticks else plot.x_title
    return fill_chart(chart, (plot.title, x_title, plot.y_title), series)


def put_series(
    result: Result, role: str, name: str, table: Node, columns: tuple[str, str], colour: Sequence[int]
) -> Node:
    series = result.add(role, "vtkMRMLPlotSeriesNode", name)
    series.SetName(name)
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(columns[0])
    series.SetYColumnName(columns[1])
    series.SetPlotType(series.PlotTypeScatter)
    series.SetMarkerStyle(series.MarkerStyleCircle if table.GetNumberOfRows() <= 60 else series.MarkerStyleNone)
    series.SetColor(*np.divide(colour, 255))
    return series


def fill_chart(chart: Node, titles: tuple[str, str, str], series: Sequence[Node]) -> Node:
    """The titles are the chart's, and those of x and y."""
    with slicer.util.NodeModify(chart):
        chart.SetTitle(titles[0])
        chart.SetXAxisTitle(titles[1])
        chart.SetYAxisTitle(titles[2])
        chart.RemoveAllPlotSeriesNodeIDs()
        for one in series:
            chart.AddAndObservePlotSeriesNodeID(one.GetID())
    return chart
