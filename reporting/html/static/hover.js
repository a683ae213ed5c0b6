// The values under the pointer, or at the keyboard's cursor.

const MOST_HOVERED = 10;

class Tooltip {
  constructor(host) {
    this.host = host;
    this.box = element("div", "tooltip");
    this.box.setAttribute("role", "status");
    this.cursor = element("div", "cursor");
    host.append(this.cursor, this.box);
    // What a finger has read stays when it lifts, until the next tap elsewhere.
    host.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && this.hide());
    document.addEventListener("pointerdown", ({ target }) => !host.contains(target) && this.hide());
    host.addEventListener("blur", () => this.hide());
    this.hide();
  }

  pointer(event) {
    const bounds = this.host.getBoundingClientRect();
    return [event.clientX - bounds.left, event.clientY - bounds.top];
  }

  show(left, rows, frame = null) {
    this.box.replaceChildren(...rows);
    left = clamp(left, 0, this.host.clientWidth); // or the page would widen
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

// The row of a stroke that is in view and nearest to the pointer, with its distances in pixels; or null.
// Among rows within a few pixels height decides, so spikes can be hit.
function nearestRow(chart, stroke, left, top) {
  const [{ scene }, { x, value }] = [chart, stroke.data];
  const { bbox } = scene.plot.frame;
  const [first, after] = rowsWithin(x, ...scene.range);
  if (first >= after) return null;
  const [from, to] = [firstAtLeast(x, chart.xAt(left - 3)) - 1, firstAtLeast(x, chart.xAt(left + 3))].map((row) => clamp(row, first, after - 1));
  let best = null;
  for (let row = from; row <= to; row++) {
    const across = Math.abs(chart.leftOf(x[row]) - left);
    const down = top === null ? across : Math.abs(bbox.bottom - bbox.height * scene.heightOf(stroke.line, value[row]) - top) || 0;
    const distance = across <= 3 ? Math.min(down, 1e3) - 1e4 : across;
    if (!best || distance < best.distance) best = { stroke, row, across, down, distance };
  }
  return best;
}

function showValues(chart, left, top) {
  const { strokes, axis, spec, plot } = chart.scene;
  const hits = strokes.map((stroke) => nearestRow(chart, stroke, left, top)).filter(Boolean);
  if (!hits.length) return chart.tooltip.hide();
  const nearest = hits.reduce((a, b) => (b.across < a.across ? b : a));
  const x = nearest.stroke.data.x[nearest.row];
  const shown = hits
    .filter(({ stroke: { data }, across }) => across <= nearest.across + 10 || (data.x[0] <= x && x <= data.x.at(-1)))
    .sort((a, b) => (hits.length > MOST_HOVERED ? a.down - b.down : 0))
    .slice(0, MOST_HOVERED);
  // Stored in 32 bits, a value has no more digits than these to tell it apart.
  const most = shown.some(({ stroke }) => stroke.part.narrow) ? 7 : Infinity;
  const digits = Math.min(most, digitsToTellApart(shown.map(({ stroke, row }) => stroke.data.value[row])));
  const place = ({ stroke: { data }, row }) => {
    const step = spec.x !== "step" && data.step && `step ${grouped(data.step[row])}`;
    return [placeOn(axis, data.x[row]), step].filter(Boolean).join(", ");
  };
  const rows = shown.map((hit) => {
    const { stroke: { data, line, label }, row } = hit;
    const text = (column) => formatQuantity(column[row], line.unit ?? spec.unit, digits);
    const more = [
      data.smooth && `smoothed ${text(data.smooth)}`,
      data.low && `range ${text(data.low)} to ${text(data.high)}`,
      data.runs?.[row] < line.pooled?.length && `${data.runs[row]} of the runs`,
      data.x[row] !== x && `at ${place(hit)}`,
    ].filter(Boolean);
    const note = element("span", "note", more.length ? ` ${more.join(", ")}` : "");
    return element("div", "", swatch(line.color, line.dashed ? "dashed" : ""), label, element("b", "", text(data.value)), note);
  });
  chart.tooltip.show(chart.leftOf(x), [element("div", "note", place(nearest)), ...rows], plot.frame);
}
