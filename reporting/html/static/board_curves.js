// The curves of what is ticked in the leaderboard. Its configuration is comparison.curves.Overlay.

const MOST_MAIN_CHARTS = 6;
const MOST_DIVERGED_DRAWN = 2; // of each group

function slotStyle(slot) {
  return { color: `series-${slot % SERIES_COLORS}`, dashed: Math.floor(slot / SERIES_COLORS) % 2 === 1 };
}

// Tables with a first row of headings, as one table with the columns of all.
function joinedTables(tables) {
  const head = [...new Set(tables.flatMap(([own]) => own))];
  return [head, ...tables.flatMap(([own, ...rows]) => {
    const places = head.map((name) => own.indexOf(name));
    return rows.map((row) => places.map((place) => row[place] ?? ""));
  })];
}

class Overlay {
  // `ticked()` gives what to draw, as { slot, runs, label }: a group has a label, and a single run none. `names` has each run's.
  constructor(form, names, ticked) {
    Object.assign(this, { form, names, ticked, config: ownJson(form) });
    this.diverged = new Set(this.config.diverged);
    for (const metric of this.config.metrics) metric.runs = new Set(packedSeries[metric.series].parts.map(([member]) => member));
    this.specs = [];
    this.charts = [new LineChart(form.querySelector("figure"), () => (this.specs[0] ??= this.plan()[0]))];
    bindControls(form, this, () => this.draw());
  }

  // A further chart, whose Save menu offers its own points.
  newChart(specOf) {
    const figure = document.importNode(this.form.parentElement.querySelector("template").content.firstChild, true);
    const chart = new LineChart(figure, specOf);
    figure.csvRows = () => chart.scene.csvRows();
    return chart;
  }

  // Runs that lack the chosen metric are drawn beneath, each with its own main one.
  draw() {
    this.specs = this.plan();
    const shelf = document.getElementById("main-curves");
    while (this.charts.length < this.specs.length) {
      const place = this.charts.length;
      this.charts.push(this.newChart(() => this.specs[place]));
    }
    this.charts.forEach(({ figure }, place) => {
      if (place >= this.specs.length) figure.remove();
      else if (!figure.isConnected) shelf.append(figure);
    });
    return Promise.all(this.specs.map((_, place) => this.charts[place].draw()));
  }

  async csvRows() {
    return joinedTables(await Promise.all(this.specs.map((_, place) => this.charts[place].csvRows())));
  }

  plan() {
    const { metrics, main } = this.config;
    const chosen = metrics[this.form.elements.metric?.selectedIndex ?? 0];
    const ticked = this.ticked();
    const shown = ticked.slice(0, MOST_OVERLAID);
    const metricOf = (run) => (chosen.runs.has(run) ? chosen : metrics[main[run]]);
    const runs = shown.flatMap((one) => one.runs);
    const wanted = [...new Set(runs.map(metricOf))].filter(Boolean).sort((a, b) => (b === chosen) - (a === chosen));
    const drawn = wanted.length ? wanted.slice(0, 1 + MOST_MAIN_CHARTS) : [chosen];
    const named = (test) => someOf(runs.filter(test).map((run) => this.names[run]));
    const lacking = named((run) => !chosen.runs.has(run) && metricOf(run));
    const empty = named((run) => !metricOf(run));
    const crowdedOut = named((run) => metricOf(run) && !drawn.includes(metricOf(run)));
    const notes = [
      !ticked.length && "Tick runs in the leaderboard to draw them.",
      ticked.length > shown.length && `Showing the first ${shown.length} of ${grouped(ticked.length)} ticked ${shown[0].label ? "groups" : "runs"}.`,
      lacking && `No ${chosen.name} was logged by ${lacking}. ${drawn[0] === chosen ? "Below" : "Shown instead"} is the main curve of each.`,
      crowdedOut && `There is no room for that of ${crowdedOut}; a run's summary has it.`,
      empty && `There is no curve for ${empty}.`,
    ];
    const specs = drawn.map((metric, place) => {
      const own = shown.map((one) => ({ ...one, runs: one.runs.filter((run) => metricOf(run) === metric) }));
      return this.spec(metric, own.filter((one) => one.runs.length), place ? [] : notes);
    });
    // The control offers the axes that any of the charts has, and shows that of the first.
    chooseAxis(this.form, [specs[0].x], drawn);
    return specs;
  }

  // The chart of one run's main metric, or null.
  mainSpec(run, slot) {
    const metric = this.config.metrics[this.config.main[run]];
    return metric ? this.spec(metric, [{ slot, runs: [run] }], []) : null;
  }

  spec(metric, ticked, notes) {
    const { elements } = this.form;
    const lines = ticked.flatMap((one) => (one.label ? this.groupLines(metric, one) : [this.runLine(metric, one.runs[0], one.slot)]));
    const leftOut = ticked.flatMap(({ label, runs }) => (label ? runs : [])).filter((run) => this.diverged.has(run)).length;
    const drawn = lines.filter((line) => line.unfitted).length;
    const note = [
      ...notes,
      leftOut && `${leftOut === 1 ? "1 run that diverged is" : `${grouped(leftOut)} runs that diverged are`} in no mean${drawn < leftOut ? `, and ${drawn} of them are drawn` : ""}.`,
      drawn && drawn < lines.length && "The axis fits the runs that did not diverge.",
    ];
    const axes = ["step", "epoch", "time"].filter((axis) => hasAxis(metric.series, axis));
    return {
      title: metric.name,
      lines: lines.map((line) => ({ ...line, series: metric.series, smooth: elements.smooth.value / 100 })),
      x: axes.find((axis) => axis === view.get(`${this.form.id}.x`)) ?? axes[0],
      unit: "",
      log: elements.log.checked,
      note: note.filter(Boolean).join(" "),
      unmarked: true,
      csvHead: ["run", "label", "metric"],
    };
  }

  runLine(metric, run, slot) {
    const [own, unfitted] = [metric.own_names[run], this.diverged.has(run)];
    const label = `${this.config.labels[run]}${own ? ` · ${own}` : ""}${unfitted ? " (diverged)" : ""}`;
    return { ...slotStyle(slot), member: run, label, unfitted, csvCells: [this.names[run], this.config.labels[run], own ?? metric.name] };
  }

  groupLines(metric, { label, runs, slot }) {
    const sound = runs.filter((run) => !this.diverged.has(run));
    const apart = runs.filter((run) => this.diverged.has(run)).slice(0, MOST_DIVERGED_DRAWN);
    const count = sound.length > 1 ? `mean of ${grouped(sound.length)}` : this.names[sound[0]];
    const drawn = sound.length > 1
      ? { ...slotStyle(slot), pooled: sound.map((run) => [run, this.config.trainings[run] ?? null]), csvCells: [count, label, metric.name] }
      : sound.length && this.runLine(metric, sound[0], slot);
    return [...(drawn ? [{ ...drawn, label: `${label} (${count})` }] : []), ...apart.map((run) => ({ ...this.runLine(metric, run, slot), dashed: true, faint: true }))];
  }
}
