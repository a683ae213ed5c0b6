// The summary that a run's name opens. The page has its text; its curve, and a brief one's figures, are added on opening.

class RunSummaries {
  // `specOf(run)` gives the chart of a run's main curve, or null.
  constructor(section, table, overlay, specOf) {
    Object.assign(this, { table, overlay, specOf, row: null });
    section.classList.add("scripted");
    document.addEventListener("linked", ({ target }) => this.open(target.id));
    const linked = location.hash.slice(1);
    this.open(linked.startsWith("run-") ? linked : `run-${view.get("summary")}`);
    if (linked.startsWith("run-")) this.node?.scrollIntoView();
  }

  // Any other id closes the one that is open.
  open(id) {
    this.node?.classList.remove("shown");
    this.row = this.table.rows.find((row) => `run-${row.id}` === id);
    this.node = this.row && document.getElementById(id);
    if (view.get("summary") !== (this.row?.id ?? null)) view.set("summary", this.row?.id ?? null);
    if (this.node?.matches(".brief:not(:has(.columns))")) this.node.append(this.figuresOf(this.row));
    this.node?.classList.add("shown");
    this.draw();
  }

  draw() {
    const spec = this.row && this.overlay && this.specOf(this.row.run);
    if (!spec) return this.chart?.figure.remove();
    this.spec = spec;
    this.chart ??= this.overlay.newChart(() => this.spec);
    if (!this.node.contains(this.chart.figure)) this.node.querySelector(".columns").before(this.chart.figure);
    return this.chart.draw();
  }

  figuresOf({ run }) {
    const filled = this.table.columns.filter(({ id, cells }) => ![...FIXED_COLUMNS, "path", "finding"].includes(id) && cells[run].whole);
    const tables = [false, true].map((isParam) => {
      const rows = filled.filter(({ kind }) => (kind === "param") === isParam).map(({ header, title, cells }) => {
        const name = Object.assign(element("th", "", header.firstChild.title || title), { scope: "row" });
        return element("tr", "", name, element("td", "", cells[run].whole));
      });
      return rows.length ? element("table", "facts", element("tbody", "", ...rows)) : "";
    });
    return element("div", "columns", ...tables);
  }
}
