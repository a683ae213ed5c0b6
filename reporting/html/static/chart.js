// A line chart on the page, which the reader reads and zooms. Charts with the same x axis zoom together.

const lineCharts = [];
const CURSOR_STOPS = 100; // an arrow key crosses the view in at most this many presses

function setZoom(axis, range) {
  view.set(`zoom.${axis}`, range && range.map((end) => Number(end.toPrecision(15))).join("~"));
  for (const chart of lineCharts) if (chart.scene?.spec.x === axis) chart.update();
}

class LineChart {
  // `specOf` gives what the chart is to show at present.
  constructor(figure, specOf) {
    Object.assign(this, { figure, specOf, host: figure.querySelector(".plot"), queue: Promise.resolve() });
    this.tooltip = new Tooltip(this.host);
    figure.drawing = (width, height) => {
      const spec = specOf();
      return { title: spec.title, ...sketchChart(spec, width, height) };
    };
    lineCharts.push(this);
    listenForGestures(this);
    new ResizeObserver(() => this.scene && this.width !== this.host.clientWidth && this.update()).observe(this.host);
  }

  // Requests that pile up while a chart is being built collapse into the last one.
  draw() {
    const spec = (this.wanted = this.specOf());
    delete this.figure.dataset.drawn;
    this.figure.querySelector(".title").textContent = spec.title;
    this.host.setAttribute("aria-label", `Chart of ${spec.title || "nothing"}`);
    this.queue = this.queue.catch(reportError).then(async () => {
      await Promise.all(spec.lines.map(({ series }) => preloadSeries(series)));
      if (this.wanted !== spec) return;
      await this.build(spec);
      if (this.wanted === spec) this.figure.dataset.drawn = Math.round(performance.now());
    });
    return this.queue;
  }

  async build(spec) {
    const scene = Scene.load(new Plot({ logY: spec.log }), spec);
    const old = this.scene;
    this.scene = scene;
    if (old?.spec.x !== spec.x) this.cursor = undefined;
    this.update();
    const entries = scene.legend().map(([color, style, text]) => element("li", "", swatch(color, style), text));
    this.figure.querySelector(".legend").replaceChildren(...entries);
    old?.plot.remove();
    await scene.plot.mount(this.host);
  }

  update() {
    const { scene, figure, host } = this;
    const zoom = view.zoom(scene.spec.x);
    this.width = host.clientWidth;
    scene.show(zoom, this.width, host.clientHeight);
    this.tooltip.hide();
    figure.classList.toggle("zoomed", Boolean(zoom));
    figure.classList.toggle("empty", scene.isEmpty);
    figure.querySelector(".unit").textContent = scene.unit;
    figure.querySelector(".chart-note").textContent = scene.note();
  }

  async csvRows() {
    await this.queue;
    return this.scene.csvRows();
  }

  get isReady() {
    return Boolean(this.scene?.plot.frame && this.scene.strokes.length);
  }

  get isZoomed() {
    return view.zoom(this.scene.spec.x) !== null;
  }

  // The x value at a distance from the chart's left edge, and the other way round.
  xAt(left) {
    const [{ bbox }, [start, end]] = [this.scene.plot.frame, this.scene.range];
    return start + ((left - bbox.left) / bbox.width) * (end - start);
  }

  leftOf(x) {
    const { bbox } = this.scene.plot.frame;
    return bbox.left + shareOf(x, this.scene.range) * bbox.width;
  }

  // Shows this x range, moved back within the data where it leaves them.
  setRange([start, end]) {
    const [first, last] = this.scene.extent();
    const width = end - start;
    if (width >= 0.999 * (last - first)) return this.resetZoom();
    if (!(width > 1e-12 * Math.max(Math.abs(start), last - first))) return;
    const from = Math.max(first, Math.min(start, last - width));
    setZoom(this.scene.spec.x, [from, from + width]);
  }

  resetZoom() {
    setZoom(this.scene.spec.x, null);
  }

  // Multiplies the width of the view, around `middle`, the keyboard's cursor, or else its centre.
  zoomBy(factor, middle = this.cursorInView() ?? (this.scene.range[0] + this.scene.range[1]) / 2) {
    this.setRange(this.scene.range.map((end) => middle + (end - middle) * factor));
  }

  panBy(share) {
    const [start, end] = this.scene.range;
    this.setRange([start, end].map((x) => x + share * (end - start)));
  }

  cursorInView() {
    const [start, end] = this.scene.range;
    return this.cursor >= start && this.cursor <= end ? this.cursor : undefined;
  }

  // Moves to the nearest of `stops` (sorted columns of x values) that is `least` away or more, and never out of view.
  moveCursor(direction, stops, least) {
    const [start, end] = this.scene.range;
    const from = this.cursorInView() ?? -direction * Infinity;
    const ahead = stops.flatMap((x) => {
      const [first, after] = rowsWithin(x, start, end);
      const next = direction > 0 ? firstAbove(x, from + least) : firstAtLeast(x, from - least) - 1;
      const found = x[clamp(next, first, after - 1)];
      return first < after && direction * (found - from) > 0 ? [found] : [];
    });
    if (ahead.length) this.cursor = direction > 0 ? Math.min(...ahead) : Math.max(...ahead);
    this.readCursor();
  }

  stepCursor(direction) {
    const { strokes, range } = this.scene;
    this.moveCursor(direction, strokes.map(({ data }) => data.x), (range[1] - range[0]) / CURSOR_STOPS);
  }

  cursorToExtreme(direction) {
    const { strokes, range } = this.scene;
    this.moveCursor(direction, strokes.map(({ data }) => extremesWithin(data, ...range)), 0);
  }

  cursorToEnd(direction) {
    this.cursor = undefined;
    this.stepCursor(-direction);
  }

  // After a paint, since a zoom may have moved the frame.
  readCursor() {
    requestAnimationFrame(() => {
      if (this.isReady && this.cursorInView() !== undefined) showValues(this, this.leftOf(this.cursor), null);
    });
  }
}
