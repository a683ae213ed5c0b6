"""The charts of all nodes and cards side by side."""

from ...analysis import system
from ...analysis.cards import MEMORY, POWER, TEMPERATURE, THROTTLE, UTILIZATION, ranking
from ...analysis.energy import energy_curve, gpu_joules, total_energy_curve
from ...analysis.findings.evidence import Evidence
from ...analysis.gauges import gpu_label
from ...model import units
from ...model.run_data import Readings
from ..views import SERIES_COLORS, Chart, Line, series_color
from .lines import BAND_POINTS, NodeLines

NAMED_AMONG_MANY = 3

# id, title, and the metrics with their labels. The second one is dashed.
_HOST_CHARTS = [
    ("cpu", "CPU", [("cpu/percent", "this job"), ("cpu/node_percent", "whole node")]),
    ("memory", "Memory", [("memory/job", "this job"), ("memory/used", "whole node")]),
    ("disk", "Disk", [("disk/read_bytes", "read"), ("disk/write_bytes", "written")]),
    ("network", "Network", [("net/bytes_recv", "received"), ("net/bytes_sent", "sent")]),
]
# id, title, field, and of many cards the one that gets a line: its place in the ranking, and what it is called.
_GPU_CHARTS = [
    ("gpu-utilization", "GPU utilisation", UTILIZATION, 0, "least busy"),
    ("gpu-memory", "GPU memory", MEMORY, -1, "fullest"),
    ("gpu-power", "GPU power", POWER, -1, "highest"),
    ("gpu-temperature", "GPU temperature", TEMPERATURE, -1, "hottest"),
    ("gpu-throttle", "GPU throttling", THROTTLE, -1, "most throttled"),
]


def overview_charts(lines: NodeLines, nodes: list[str]) -> dict[Evidence, Chart]:
    """Each chart that has any reading, by what it shows. Of many nodes, the first few get lines of their own."""
    charts = _host_charts(lines, nodes) | _gpu_charts(lines, nodes)
    charts[Evidence("gpu readings", "energy")] = _energy_chart(lines, nodes)
    return {evidence: chart for evidence, chart in charts.items() if chart.lines}


def _host_charts(lines: NodeLines, nodes: list[str]) -> dict[Evidence, Chart]:
    run, charts = lines.run, {}
    for chart_id, title, metrics in _HOST_CHARTS:
        chart = lines.chart(chart_id, title, nodes[0])
        limits = [limit for node in nodes if (limit := system.memory_limit(run, node))]
        if chart_id == "memory" and limits:
            chart.rule = (min(limits), "container limit")
            metrics = [metrics[0], ("memory/container", "container")]
        if any(system.peak(run, node, metric) for node in nodes for metric, _ in metrics):
            for position, (metric, label) in enumerate(metrics):
                _add_host_lines(lines, chart, nodes, metric, label, dashed=position == 1)
            charts[Evidence("readings", metrics[0][0])] = chart
    return charts


def _add_host_lines(lines: NodeLines, chart: Chart, nodes: list[str], metric: str, label: str, dashed: bool) -> None:
    sampled = [node for node in nodes if metric in lines.run.readings.get(node, {})]
    named, is_many = nodes, len(nodes) > SERIES_COLORS
    if is_many:
        named = [] if dashed else nodes[:NAMED_AMONG_MANY]
        found = [one for node in sampled if (one := _host_quantity(lines, node, metric))]
        if found and lines.axis == "clock":
            chart.unit = chart.unit or found[0][1]
            text = f"{label}: median and range of {len(found):,} nodes"
            chart.lines.append(Line(lines.band(readings for readings, _ in found), text, "muted", dashed))
    for index, node in enumerate(named):
        if added := _host_series(lines, node, metric):
            chart.unit = chart.unit or added[1]
            text = label if len(nodes) == 1 else node if is_many else f"{node}: {label}"
            chart.lines.append(Line(added[0], text, series_color(index), dashed))


def _host_series(lines: NodeLines, node: str, metric: str) -> tuple[int, str] | None:
    if metric != "cpu/node_percent":
        return lines.of_metric(node, metric)
    found = _host_quantity(lines, node, metric)
    return (lines.series(found[0]), found[1]) if found else None


def _host_quantity(lines: NodeLines, node: str, metric: str) -> tuple[Readings, str] | None:
    found = lines.quantity(node, metric)
    if found and metric == "cpu/node_percent":  # in cores, to share an axis with this job's load
        if cores := system.number_at(lines.run.nodes[node], "num_cores"):
            found = Readings(found[0].time, found[0].value * cores / 100), "cores"
        elif any(
            "num_cores" in lines.run.nodes[one] or "cpu/percent" in its for one, its in lines.run.readings.items()
        ):
            found = None  # a percentage can have the axis only to itself
    return (lines.run.scratch.keep_fields(found[0]), found[1]) if found else None


def _gpu_charts(lines: NodeLines, nodes: list[str]) -> dict[Evidence, Chart]:
    run, charts = lines.run, {}
    cards = system.gpus(run)
    colors: dict[str, str] = {}  # of the cards that are named among many
    for chart_id, title, field, place, word in _GPU_CHARTS:
        chart = lines.chart(chart_id, title, nodes[0])
        if len(cards) <= SERIES_COLORS:
            _add_card_lines(lines, chart, cards, field)
        elif found := ranking(run, field):
            _add_band(lines, chart, [gpu for gpu, _ in found.cards], field)
            gpu, value = found.cards[place]
            if (value != found.median or not chart.lines) and (
                added := lines.of_metric(gpu.node, f"{gpu.key}/{field}")
            ):
                name, chart.unit = gpu_label(run, gpu), added[1]
                color = colors.setdefault(name, series_color(NAMED_AMONG_MANY + len(colors)))
                chart.lines.append(Line(added[0], f"{name} ({word})", color))
        chart.ceiling = 100 if chart.unit == "%" else None
        totals = {gpu.memory_total for gpu in cards if gpu.in_job}
        if field == MEMORY and len(totals) == 1 and (total := totals.pop()):
            chart.rule = (total, "capacity")
        charts[Evidence("gpu readings", field)] = chart
    return charts


def _add_band(lines: NodeLines, chart: Chart, cards: list[system.Gpu], field: str) -> None:
    first = lines.quantity(cards[0].node, f"{cards[0].key}/{field}")
    if first and lines.axis == "clock":
        found = (lines.quantity(gpu.node, f"{gpu.key}/{field}") for gpu in cards)
        label = f"median and range of this job's {units.count(len(cards), 'GPU')}"
        chart.unit = first[1]
        chart.lines.append(Line(lines.band(one[0] for one in found if one), label, "muted"))


def _add_card_lines(lines: NodeLines, chart: Chart, cards: list[system.Gpu], field: str) -> None:
    for index, gpu in enumerate(cards):
        is_measured = field != "energy" or energy_curve(lines.run, gpu)
        if is_measured and (added := lines.of_metric(gpu.node, f"{gpu.key}/{field}")):
            series, chart.unit = added
            label = (f"{gpu.node} " if len(lines.run.nodes) > 1 else "") + gpu.key
            if gpu.in_job:
                chart.lines.append(Line(series, f"{label} (this job)", series_color(index)))
            else:
                chart.lines.append(Line(series, f"{label} (not this job's)", "muted", dashed=True))


def _energy_chart(lines: NodeLines, nodes: list[str]) -> Chart:
    """Its highest line of this job ends at the headline's figure."""
    run, chart = lines.run, lines.chart("gpu-energy", "GPU energy", nodes[0], "J")
    cards = system.gpus(run)
    is_many = len(cards) > SERIES_COLORS
    if not is_many:
        _add_card_lines(lines, chart, cards, "energy")
    if (is_many or len(system.job_gpus(run)) > 1) and lines.axis == "clock":
        total, joules = total_energy_curve(run, BAND_POINTS), gpu_joules(run)
        if total and joules is not None:
            chart.lines.append(Line(lines.series(total), f"all of this job's GPUs: {units.energy(joules)}", "ink"))
    return chart
