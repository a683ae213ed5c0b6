// The leaderboard's rows and columns: which are shown, and in what order. The page holds them as comparison.columns wrote them.

const ROWS_AT_A_TIME = 100; // laying out a thousand rows takes a visible pause
const FIXED_COLUMNS = ["place", "run", "status"];
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

class BoardColumn {
  constructor(header, rows) {
    const { id, kind = "", names } = header.dataset;
    Object.assign(this, { header, rows, id, kind, title: header.textContent, isHiddenAtFirst: header.hidden });
    this.names = [this.title, ...JSON.parse(names)].map((name) => name.toLowerCase());
    this.isNumeric = header.matches(".number");
  }

  // Each run's cell as { number, shown, whole }. `whole` is the text before it was cut to fit.
  get cells() {
    const index = this.header.cellIndex;
    return (this.read ??= this.rows.map(({ node }) => {
      const cell = node.cells[index];
      const shown = (cell.querySelector(".status") ?? cell).textContent;
      const title = this.id === "run" ? cell.firstChild.title : this.kind !== "finding" && cell.title;
      return { number: cell.dataset.key === undefined ? null : Number(cell.dataset.key), shown, whole: title || shown };
    }));
  }

  show(isShown) {
    const index = this.header.cellIndex;
    if (this.header.hidden === isShown) for (const { node } of this.rows) node.cells[index].hidden = !isShown;
    this.header.hidden = !isShown;
  }
}

class BoardTable {
  constructor(scroller) {
    this.scroller = scroller;
    this.body = scroller.querySelector("tbody");
    this.rows = [...this.body.rows].map((node, run) => ({ node, run, id: node.dataset.key, box: node.querySelector("input"), passes: true }));
    this.columns = [...scroller.querySelectorAll("th[data-id]")].map((header) => new BoardColumn(header, this.rows));
    this.order = this.rows;
    this.lines = [];
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) this.grow(ROWS_AT_A_TIME);
    });
    addEventListener("beforeprint", () => this.grow(Infinity));
  }

  column(id) {
    return this.columns.find((column) => column.id === id);
  }

  listed() {
    return this.order.filter((row) => row.passes);
  }

  // Numbers come before text and empty cells last, whichever way the column is sorted. `choice` is an id, or "-" and an id.
  sort(choice) {
    const sign = choice?.startsWith("-") ? -1 : 1;
    const sorted = (this.sorted = this.column(choice?.replace(/^-/, "")));
    if (!sorted) return;
    const keys = sorted.cells.map(({ number, whole }) => number ?? (sorted.isNumeric && whole === "NaN" ? "" : whole));
    const kind = (key) => (typeof key === "number" ? 0 : key ? 1 : 2);
    this.order = this.rows.toSorted(({ run: a }, { run: b }) => {
      const [x, y] = [keys[a], keys[b]];
      return kind(x) - kind(y) || sign * (kind(x) ? naturalOrder(x, y) : x - y);
    });
    for (const column of this.columns) column.header.ariaSort = column !== sorted ? null : sign > 0 ? "ascending" : "descending";
  }

  // Shows these <tr> nodes, at first only as many as can be seen.
  list(lines, keepsPlace = false) {
    const [top, shown] = keepsPlace ? [this.scroller.scrollTop, this.body.rows.length] : [0, 0];
    this.lines = lines;
    this.body.replaceChildren(...lines.slice(0, shown + ROWS_AT_A_TIME));
    this.scroller.scrollTop = top;
  }

  grow(more) {
    this.body.append(...this.lines.slice(this.body.rows.length, this.body.rows.length + more));
  }

  // A tick box for each column. The address keeps only what the reader changed, so a new parameter still appears.
  offerColumns(details) {
    const optional = this.columns.filter(({ id }) => !FIXED_COLUMNS.includes(id));
    const [shown, hidden] = [view.all("show"), view.all("hide")];
    const save = () => {
      const changed = optional.filter((column) => column.header.hidden !== column.isHiddenAtFirst);
      view.set("show", ...changed.filter((column) => column.isHiddenAtFirst).map(({ id }) => id));
      view.set("hide", ...changed.filter((column) => !column.isHiddenAtFirst).map(({ id }) => id));
    };
    details.lastChild.append(...optional.map((column) => {
      const checked = column.isHiddenAtFirst ? shown.includes(column.id) : !hidden.includes(column.id);
      const box = Object.assign(element("input"), { type: "checkbox", checked });
      column.show(checked);
      box.addEventListener("change", () => {
        column.show(box.checked);
        save();
      });
      return element("label", "", box, column.title);
    }));
    document.addEventListener("pointerdown", ({ target }) => (details.open &&= details.contains(target)));
    details.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      details.open = false;
      details.firstChild.focus();
    });
  }
}
