"""A result's tables and plots as nodes."""

import itertools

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
    with slicer.util.NodeModify(chart):
        for number in range(len(lines), chart.GetNumberOfPlotSeriesNodes()):
            for part in ("Curve", "Values"):
                remove(result.node.GetNodeReference(f"{role}{part}{number}"))
        chart.SetTitle(plot.title)
        chart.SetXAxisTitle(f"{plot.x_title}: {', '.join(plot.ticks)}" if plot.ticks else plot.x_title)
        chart.SetYAxisTitle(plot.y_title)
        chart.RemoveAllPlotSeriesNodeIDs()
        for number, (name, (x, y), colour, is_dashed) in enumerate(lines):
            table = result.add(f"{role}Values{number}", "vtkMRMLTableNode", f"{plot.title} {number + 1}")
            fill_table(table, {"x": list(x), "y": list(y)})
            series = result.add(f"{role}Curve{number}", "vtkMRMLPlotSeriesNode", name)
            series.SetName(name)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName("x")
            series.SetYColumnName("y")
            series.SetPlotType(series.PlotTypeScatter)
            series.SetLineStyle(series.LineStyleDash if is_dashed else series.LineStyleSolid)
            series.SetMarkerStyle(series.MarkerStyleCircle if len(x) <= 60 else series.MarkerStyleNone)
            series.SetColor(*np.divide(colour, 255))
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
