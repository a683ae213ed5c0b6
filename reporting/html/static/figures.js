// The comparison's SVG figures get their tooltips and CSV files from one table of values in each section.
// Its columns are comparison.score_axis.Column: the runs' names, their scores, and then those that figures name.

class RunFigure {
  constructor(figure, allColumns) {
    Object.assign(this, { figure, allColumns });
    figure.csvRows = () => this.csvRows();
    figure.addEventListener("pointerover", ({ target }) => this.describe(target));
  }

  get columns() {
    return [0, 1, ...this.figure.dataset.columns.split(" ")].map((place) => this.allColumns()[place]);
  }

  describe(mark) {
    if (!mark.matches(":is(circle, polyline)[data-run]:empty")) return;
    const [names, ...columns] = this.columns;
    const lines = columns.filter(({ values }) => values[mark.dataset.run] !== null).map((column) => {
      const value = column.values[mark.dataset.run];
      if (typeof value !== "number") return `${column.name}: ${value}`;
      column.digits ??= digitsToTellApart(column.values.filter((one) => typeof one === "number"));
      return `${column.name}: ${formatQuantity(value, column.unit, column.digits)}`;
    });
    const title = mark.appendChild(document.createElementNS(SVG_NAMESPACE, "title"));
    title.textContent = [names.values[mark.dataset.run], ...lines].join("\n");
  }

  // The runs that the figure shows under the leaderboard's filter, best first.
  csvRows() {
    const { columns } = this;
    const marks = this.figure.querySelectorAll(":is(circle, polyline)[data-run]:not(.filtered-out)");
    const runs = [...marks].map((mark) => Number(mark.dataset.run)).sort((a, b) => a - b);
    const head = columns.map(({ name, unit }) => (unit ? `${name} (${unit})` : name));
    return [head, ...runs.map((run) => columns.map(({ values }) => values[run] ?? ""))];
  }
}

// Moving one run's slider takes the others to the same step, or to the nearest that they have.
function moveTogether(row) {
  const figures = [...row.querySelectorAll("figure.sample:has(input)")];
  const stopsOf = new Map(figures.map((figure) => {
    const stops = [...figure.querySelectorAll(":scope > template"), figure.querySelector(".shown-step")];
    return [figure, stops.map(({ dataset }) => Number(dataset.step))];
  }));
  let isMoving = false;
  row.addEventListener("input", ({ target }) => {
    if (isMoving) return;
    isMoving = true;
    const moved = target.closest("figure");
    const step = stopsOf.get(moved)[target.valueAsNumber];
    for (const figure of figures.filter((one) => one !== moved)) {
      const distances = stopsOf.get(figure).map((own) => Math.abs(own - step));
      const input = figure.querySelector("input");
      // The end of one is the end of all, however long each ran.
      input.value = target.value === target.max ? input.max : distances.lastIndexOf(Math.min(...distances));
      input.dispatchEvent(new Event("input"));
    }
    isMoving = false;
  });
}

for (const section of document.querySelectorAll(".run-figures")) {
  let columns = null;
  for (const figure of section.querySelectorAll("[data-columns]")) new RunFigure(figure, () => (columns ??= ownJson(section)));
  for (const bars of section.querySelectorAll("[data-rows]")) bars.csvRows = () => JSON.parse(bars.dataset.rows);
}
for (const row of document.querySelectorAll(".side-by-side")) moveTogether(row);
