// What a line chart shows: its strokes, axes, legend and note. It draws on a Plot or a Sketch. Its spec is views.Chart.

const MODE_SHADES = { train: "train", predict: "series-7", test: "val" };

class Scene {
  static load(plot, spec) {
    const lines = spec.lines.filter((line) => hasAxis(line.series, spec.x));
    const loaded = lines.map((line) => loadAlong(line.series, spec.x));
    const partsOf = lines.map((line, index) => partsOfLine(line, loaded[index], spec.x));
    return new Scene(plot, spec, lines, partsOf);
  }

  constructor(plot, spec, lines, allParts) {
    Object.assign(this, { plot, spec, lines, parts: allParts.flat(), axis: axisOf(spec.x, lines) });
    this.rightLine = lines.find((line) => line.right);
    const right = this.rightLine && plot.addRightAxis(spec.trainings ? "muted" : this.rightLine.color);
    const surfaces = lines.map((line) => (line.right ? right : plot));
    const partsOf = allParts.map((parts) => parts.filter((part) => part.columns.value.length));
    // Before any stroke, so that the faint lines lie beneath.
    const crowds = lines.map((line, index) => Crowd.of(surfaces[index], line, partsOf[index], spec.trainings));
    const made = lines.flatMap((line, index) => byTraining(partsOf[index]).map((attempts) => {
      const own = lineOfTraining(line, attempts[0].training, spec.trainings);
      return makeStrokes(surfaces[index], spec, own, attempts, own.named ? null : crowds[index]);
    }));
    this.strokes = made.flatMap((one) => one.strokes);
    this.shared = [...crowds, ...made.map((one) => one.earlier)].filter(Boolean);
    for (const [mode, start, end] of spec.shaded ?? []) plot.shade(start, end, MODE_SHADES[mode] ?? "muted", 0.07);
    if (spec.rule) plot.rule("width", spec.rule[0], "critical");
    this.restarts = new Restarts(plot, this.strokes, spec.x);
    if (this.strokes.some(({ part }) => part.nans + part.infinities)) {
      this.breaks = plot.add("Scatter", ["x", "y"], { marker: "x", size: 8, line_width: 1.5, line_color: "critical" }, "not finite");
    }
  }

  // The x range that holds all the data.
  extent() {
    const ends = this.strokes.flatMap(({ data }) => [data.x[0], data.x.at(-1)]).concat(this.spec.covers ?? []);
    if (!ends.length) return [0, 1];
    const [low, high] = [Math.min(...ends), Math.max(...ends)];
    return low === high ? [low - 1, high + 1] : padded([low, high], 0.015);
  }

  isLog(line) {
    return Boolean(this.spec.log) && !line.right;
  }

  // Draws the x range `zoom`, or all of it, for a plot of this size.
  show(zoom, width, height) {
    const { spec, plot, axis, strokes } = this;
    const range = (this.range = zoom ?? this.extent());
    const pixels = Math.max(200, width);
    const bounds = strokes.map((stroke) => drawStroke(stroke, range, pixels, this.isLog(stroke.line), Boolean(zoom)));
    for (const glyphs of this.shared) glyphs.draw();
    this.isEmpty = strokes.length > 0 && !bounds.some((found) => found.count);
    this.isMarked = bounds.some((found) => found.isMarked);

    const across = xScaleFor(range, pixels / (Math.abs(range[1]) > 1e8 ? 150 : 85), axis);
    plot.setAxis("x", range, across, axis.title + (across.unit ? ` (${across.unit})` : ""));
    const [left, right] = [false, true].map((side) => bounds.filter((_, index) => Boolean(strokes[index].line.right) === side));
    const values = (this.leftRange = valueRange(left, spec));
    const up = scaleFor(values, height / 50, { unit: spec.unit, log: spec.log });
    plot.setAxis("y", values, up);
    const units = [up.unit, spec.log && "log scale"];
    if (this.rightLine) {
      this.rightRange = valueRange(right, {});
      const scale = scaleFor(this.rightRange, height / 50, { unit: this.rightLine.unit });
      plot.setAxis("y2", this.rightRange, scale);
      units.push(scale.unit && `${scale.unit} on the right`);
    }
    this.unit = units.filter(Boolean).join(", ");

    this.restarts.draw(values[0]);
    if (this.breaks) {
      const x = bounds.flatMap((found) => found.breaks);
      const top = spec.log ? values[1] * (values[0] / values[1]) ** 0.025 : values[1] - 0.025 * (values[1] - values[0]);
      this.breaks.data = { x, y: x.map(() => top) };
    }
  }

  // How high a line's value lies in the plot, from 0 to 1.
  heightOf(line, value) {
    return shareOf(value, line.right ? this.rightRange : this.leftRange, this.isLog(line));
  }

  // Entries as [colour, style, text].
  legend() {
    const { spec } = this;
    const lines = this.lines.map((line) => (line.right ? { ...line, label: `${line.label} (right axis)` } : line));
    const byLine = lines.map((line) => [line.color, line.dashed ? "dashed" : "", line.label]);
    const rule = spec.rule ? [["critical", "dashed", `${spec.rule[1]} ${formatQuantity(spec.rule[0], spec.unit)}`]] : [];
    const modes = [...new Set((spec.shaded ?? []).map(([mode]) => mode))].map((mode) => [MODE_SHADES[mode] ?? "muted", "shade", mode]);
    return [...(spec.trainings ? trainingLegend(lines, spec.trainings) : byLine), ...rule, ...modes];
  }

  note() {
    const { spec, strokes, axis } = this;
    const parts = strokes.map(({ part }) => part);
    const thinned = parts.filter((part) => part.kept < part.total);
    const absent = spec.lines.filter((line) => !this.lines.includes(line)).map((line) => line.label);
    const broken = [[totalOf(parts, "nans"), "NaN"], [totalOf(parts, "infinities"), "infinite"]].filter(([count]) => count);
    this.hidesValues ??= strokes.some(({ data, line }) => this.isLog(line) && data.value.some((value) => value <= 0));
    const notes = [
      this.isEmpty && "No value lies in this range: zoom out, or reset the zoom.",
      spec.note,
      spec.trainings && strokes.some(({ line }) => line.unfitted) && "The axis fits the trainings that did not diverge.",
      thinned.length && `Thinned from ${grouped(totalOf(thinned, "total"))} points, keeping every stretch's extremes.`,
      thinned.length && this.isMarked && "Dots are the logged values that were kept.",
      broken.length && `× marks ${broken.map(([count, kind]) => `${grouped(count)} ${kind}`).join(" and ")} values.`,
      strokes.some(({ data }) => data.smooth) && "Smoothed, with the raw values faint beneath.",
      spec.x !== "clock" && strokes.some(({ data }) => data.low && !data.runs) && "The band is the range over ranks.",
      ...meanNotes(parts),
      this.restarts.note(),
      this.hidesValues && "A log scale leaves out values of 0 and below.",
      this.parts.some((part) => part.isInterpolated) && `Between its own points, ${axis.label} is interpolated.`,
      this.parts.some((part) => part.isCut) && `Values from before the first ${axis.label} or after the last are left out.`,
      absent.length && `No ${axis.label} was recorded for ${absent.slice(0, 5).join(", ")}.`,
    ];
    return notes.filter(Boolean).join(" ");
  }

  csvRows() {
    const [start, end] = this.range;
    const more = ["smooth", "low", "high", "runs"].filter((name) => this.strokes.some(({ data }) => data[name]));
    const titles = { smooth: "smoothed", low: "lowest", high: "highest", runs: "runs" };
    const rows = [[...(this.spec.csvHead ?? ["metric"]), "attempt", this.axis.column ?? this.axis.label, "value", ...more.map((name) => titles[name])]];
    for (const { data, line, part } of this.strokes) {
      const exact = (value) => (part.narrow && !Number.isInteger(value) ? Number(value.toPrecision(7)) : value);
      const cell = (column, row) => (column ? exact(column[row]) : "");
      data.x.forEach((x, row) => {
        if (x < start || x > end) return;
        rows.push([...(line.csvCells ?? [line.label]), part.attempt, x, cell(data.value, row), ...more.map((name) => cell(data[name], row))]);
      });
    }
    return rows;
  }
}

// The range of a y axis, from what `drawStroke` found in view.
function valueRange(bounds, { log, rule, ceiling, from_zero }) {
  const filled = bounds.filter((found) => found.low <= found.high);
  const ends = filled.some((found) => found.isFitted) ? filled.filter((found) => found.isFitted) : filled;
  const extra = [rule?.[0], ceiling].filter((value) => Number.isFinite(value) && (value > 0 || !log));
  const low = Math.min(...ends.map((found) => found.low), ...extra);
  const high = Math.max(...ends.map((found) => found.high), ...extra);
  if (from_zero && !log && low >= 0 && low <= high) return [-0.015 * (high || 1), 1.08 * (high || 1)];
  return padded([low, high], 0.06, log);
}
