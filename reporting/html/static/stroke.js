// One unbroken line of a chart, with its band, its raw values and its lone dots.

const DOTS_UP_TO = 30;
const PIXELS_FOR_A_DOT = 8; // zoomed in so far that each point has this much room, all are marked

function strokeStyle(line) {
  return { line_color: line.color, line_alpha: line.faint ? 0.45 : 1, line_join: "round", line_dash: line.dashed ? [5, 3] : [] };
}

// The strokes of one line in one training, one for each attempt, and the glyphs that some of them share.
function makeStrokes(plot, spec, line, attempts, crowd) {
  const earlier = !crowd && attempts.length > 1 ? new EarlierAttempts(plot, line, attempts.slice(0, -1)) : null;
  const total = totalOf(attempts, "total");
  const dotted = !crowd && total <= DOTS_UP_TO;
  const strokes = attempts.map((part, index) => {
    const data = along(part, spec.x);
    if (line.smooth && part.kept > 1) data.smooth = smoothed(data, total, line.smooth);
    const label = attempts.length > 1 ? `${line.label} (attempt ${part.attempt})` : line.label;
    const shared = crowd ?? (index < attempts.length - 1 ? earlier : null);
    const sources = shared ? shared.join() : ownSources(plot, line, part, data);
    return { line, part, data, label, sources, dotted, inCrowd: Boolean(crowd), restart: index > 0 && !crowd && !spec.unmarked };
  });
  return { strokes, earlier };
}

function ownSources(plot, line, part, data) {
  const { color } = line;
  const style = strokeStyle(line);
  const width = data.smooth || part.kept < 1000 ? 1.75 : 1;
  const name = line.label;
  return {
    band: data.low && plot.add("VArea", ["x", "y1", "y2"], { fill_color: color, fill_alpha: 0.16 }),
    raw: data.smooth && plot.add("Line", ["x", "y"], { ...style, line_alpha: 0.25 }, `${name} (raw)`),
    line: plot.add("Line", ["x", "y"], { ...style, line_width: width }, name),
    dots: plot.add("Scatter", ["x", "y"], { size: part.kept === 1 ? 7 : 4, fill_color: color, line_color: null }, `${name} (dots)`),
  };
}

// A band's lower edge and then its upper one backwards.
function bandOutline({ x, y1, y2 }) {
  return { x: [...x, ...x.toReversed()], y: [...y1, ...y2.toReversed()] };
}

// Fills the stroke's sources for a view, and returns how many points it has there, its lowest and highest value,
// and where it is not finite.
function drawStroke({ data, part, line, sources, dotted, inCrowd }, [start, end], pixels, log, isZoomed) {
  const rows = rowsInView(data, start, end, pixels);
  const x = take(data.x, rows);
  const drawable = (column) => take(column, rows).map((value) => (Number.isFinite(value) && (value > 0 || !log) ? value : NaN));
  const raw = drawable(data.value);
  const y = data.smooth ? drawable(data.smooth) : raw;
  const columns = [raw, y];
  sources.line.data = { x, y };
  if (sources.raw) sources.raw.data = { x, y: raw };
  if (sources.band) {
    const [low, high] = [drawable(data.low), drawable(data.high)];
    const whole = [...x.keys()].filter((i) => low[i] <= high[i]);
    sources.band.data = { x: take(x, whole), y1: take(low, whole), y2: take(high, whole) };
    columns.push(low, high);
  }
  const inside = [...x.keys()].filter((i) => x[i] >= start && x[i] <= end);
  const isMarked = isZoomed && !inCrowd && inside.length > 0 && inside.length * PIXELS_FOR_A_DOT <= pixels;
  const few = isMarked || (dotted && !data.clock);
  const heights = isMarked ? raw : y;
  const dots = [...x.keys()].filter((i) => !Number.isNaN(heights[i]) && (few || !(Number.isFinite(y[i - 1]) || Number.isFinite(y[i + 1]))));
  sources.dots.data = { x: take(x, dots), y: take(heights, dots) };

  const found = { count: inside.length, low: Infinity, high: -Infinity, breaks: [], isFitted: !line.unfitted, isMarked };
  for (const i of inside.length > 1 || x[0] > end || x.at(-1) < start ? inside : x.keys()) {
    for (const column of columns) {
      if (column[i] < found.low) found.low = column[i];
      if (column[i] > found.high) found.high = column[i];
    }
    if (part.nans + part.infinities && !Number.isFinite(data.value[rows[i]])) found.breaks.push(x[i]);
  }
  return found;
}
