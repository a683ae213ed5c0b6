// The values under the pointer, or at the keyboard's cursor.

const MOST_HOVERED = 10;

class Tooltip {
  constructor(host) {
    this.host = host;
    this.box = element("div", "tooltip");
    this.box.setAttribute("role", "status");
    this.cursor = element("div", "cursor");
    host.append(this.cursor, this.box);
    host.addEventListener("pointerleave", () => this.hide());
    host.addEventListener("blur", () => this.hide());
    this.hide();
  }

  pointer(event) {
    const bounds = this.host.getBoundingClientRect();
    return [event.clientX - bounds.left, event.clientY - bounds.top];
  }

  show(left, rows, frame = null) {
    this.box.replaceChildren(...rows);
    const onRight = left < this.host.clientWidth / 2;
    this.box.style.left = onRight ? `${left + 12}px` : "";
    this.box.style.right = onRight ? "" : `${this.host.clientWidth - left + 12}px`;
    this.box.style.maxWidth = `${Math.max(left, this.host.clientWidth - left) - 12}px`;
    this.box.hidden = false;
    this.cursor.hidden = !frame;
    if (frame) this.cursor.style.cssText = `left:${left}px;top:${frame.bbox.top}px;height:${frame.bbox.height}px`;
  }

  hide() {
    this.box.hidden = this.cursor.hidden = true;
  }
}

// The row of a stroke nearest to the pointer. Among rows within a few pixels height decides, so spikes can be hit.
function nearestRow({ x, value }, frame, left, top) {
  const at = (pixel) => firstAtLeast(x, frame.x_scale.invert(pixel));
  const [from, to] = [Math.max(0, at(left - 3) - 1), Math.min(x.length - 1, at(left + 3))];
  let [best, bestDistance] = [from, Infinity];
  for (let row = from; row <= to; row++) {
    const across = Math.abs(frame.x_scale.compute(x[row]) - left);
    const down = top === null ? across : Math.abs(frame.y_scale.compute(value[row]) - top) || 0;
    const distance = across <= 3 ? Math.min(down, 1e3) - 1e4 : across;
    if (distance < bestDistance) [best, bestDistance] = [row, distance];
  }
  return best;
}

function showValues(chart, left, top) {
  const { frame } = chart.plot;
  const hits = chart.strokes.map((stroke) => {
    const row = nearestRow(stroke.data, frame, left, top);
    const across = Math.abs(frame.x_scale.compute(stroke.data.x[row]) - left);
    const down = Math.abs(frame.y_scale.compute(stroke.data.value[row]) - top) || 0;
    return { stroke, row, across, down };
  });
  if (!hits.length) return;
  const axis = AXES[chart.spec.x];
  const place = (x) => (axis.unit ? formatQuantity(x, axis.unit) : `${axis.label} ${formatNumber(x, 7)}`);
  const nearest = hits.reduce((a, b) => (b.across < a.across ? b : a));
  const x = nearest.stroke.data.x[nearest.row];
  const shown = hits
    .filter(({ stroke: { data }, across }) => across <= nearest.across + 10 || (data.x[0] <= x && x <= data.x.at(-1)))
    .sort((a, b) => (hits.length > MOST_HOVERED ? a.down - b.down : 0))
    .slice(0, MOST_HOVERED);
  const rows = shown.map(({ stroke: { data, line, label }, row }) => {
    const text = (column) => formatQuantity(column[row], line.unit ?? chart.spec.unit);
    const more = [
      data.smooth && `smoothed ${text(data.smooth)}`,
      data.low && `range ${text(data.low)} to ${text(data.high)}`,
      data.x[row] !== x && `at ${place(data.x[row])}`,
    ].filter(Boolean);
    const note = element("span", "note", more.length ? ` ${more.join(", ")}` : "");
    return element("div", "", swatch(line.color, line.dashed ? "dashed" : ""), label, element("b", "", text(data.value)), note);
  });
  chart.tooltip.show(frame.x_scale.compute(x), [element("div", "note", place(x)), ...rows], frame);
}
