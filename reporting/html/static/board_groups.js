// Runs in groups: by a column, or as comparison.leaderboard.Groupings says. A group is { label, rows, slot }.

const MOST_NUMERIC_GROUPS = 12; // a parameter with more values than this is cut into ranges
const RANGES = 6;

// The groups that `labelOf` gives these rows, in the order in which they first occur.
function groupsBy(rows, labelOf, keyOf = labelOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, { label: labelOf(row), rows: [] });
    groups.get(key).rows.push(row);
  }
  return [...groups.values()];
}

function groupsByColumn(rows, { title, cells, kind }) {
  const name = kind === "param" ? title : title.toLowerCase();
  const numbers = [...new Set(cells.map(({ number }) => number))].filter((number) => number !== null).sort((a, b) => a - b);
  const rangeOf = (number) => Math.floor((firstAtLeast(numbers, number) * RANGES) / numbers.length);
  const ends = Array.from({ length: RANGES }, (_, range) => numbers.filter((number) => rangeOf(number) === range)).map((held) => [held[0], held.at(-1)]);
  const isCut = ({ number }) => number !== null && numbers.length > MOST_NUMERIC_GROUPS;
  const digits = [4, 6, 9].find((count) => new Set(ends.flat().map((end) => end?.toPrecision(count))).size === 2 * RANGES) ?? 15;
  const labelOf = ({ run }) => {
    const cell = cells[run];
    if (isCut(cell)) return `${name} ${ends[rangeOf(cell.number)].map((end) => formatNumber(end, digits)).join(" to ")}`;
    return cell.shown ? `${name}=${cell.shown}` : `no ${name}`;
  };
  const sorted = rows.toSorted(({ run: a }, { run: b }) => (cells[a].number ?? Infinity) - (cells[b].number ?? Infinity) || naturalOrder(cells[a].whole, cells[b].whole));
  return groupsBy(sorted, labelOf, ({ run }) => (isCut(cells[run]) ? rangeOf(cells[run].number) : cells[run].whole));
}

// A few characters that stand for a group's label in the address.
function labelId(label) {
  return [...label].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 36 ** 5, 0).toString(36);
}

class RunGroups {
  constructor(table, config) {
    Object.assign(this, { table, config, uncounted: new Set(config.uncounted), all: null });
    this.scores = table.columns.find((column) => column.kind === "score");
    this.columns = table.columns.filter(({ kind, id }) => kind === "param" || ["status", "tags", "finding"].includes(id));
  }

  options() {
    return [...this.config.offered, ...this.columns].map(({ id, title, kind }) => new Option(kind === "param" ? title : title.toLowerCase(), id));
  }

  // A group's colour goes by its label, so neither the filter nor a change of ranks moves it.
  choose(id) {
    const given = this.config.offered.find((one) => one.id === id);
    const column = this.columns.find((one) => one.id === id);
    const { rows } = this.table;
    this.all = given
      ? groupsBy(rows, ({ run }) => given.labels[given.members[run]]).sort((a, b) => naturalOrder(a.label, b.label))
      : column ? groupsByColumn(rows, column) : null;
    this.of = new Map();
    // The address may know the colours of an earlier build. Groups that are new since then take the next ones.
    this.colours = view.get("colours")?.split("~") ?? [];
    const unclaimed = new Map(this.colours.map((id, slot) => [id, slot]));
    for (const group of this.all ?? []) {
      const id = labelId(group.label);
      group.slot = unclaimed.get(id) ?? this.colours.push(id) - 1;
      unclaimed.delete(id);
      for (const row of group.rows) this.of.set(row, group);
    }
  }

  // What the address needs to keep the groups' colours, unless there are more groups than are drawn.
  savedColours() {
    return this.all && this.colours.length <= MOST_OVERLAID ? this.colours.join("~") : null;
  }

  // The groups that have listed rows, each with those rows and their scores: the best mean first, unless the table is sorted.
  listed() {
    const listed = groupsBy(this.table.listed(), (row) => this.of.get(row)).map(({ label: group, rows }) => {
      const scores = rows.filter(({ run }) => !this.uncounted.has(run)).flatMap(({ run }) => this.scores?.cells[run].number ?? []);
      return { group, rows, scores, mean: scores.reduce((sum, score) => sum + score, 0) / scores.length };
    });
    const badness = ({ mean }) => (Number.isNaN(mean) ? Infinity : this.config.direction === "min" ? mean : -mean);
    return this.table.sorted ? listed : listed.sort((a, b) => badness(a) - badness(b) || 0);
  }

  // The table's lines: each group's heading, and then its rows. In a long table they start folded, so that all groups show.
  lines() {
    const listed = this.listed();
    const isShort = listed.length === 1 || this.table.listed().length <= ROWS_AT_A_TIME;
    for (const { group } of listed) group.isOpen = group.wasOpened ?? isShort;
    const digits = digitsToTellApart(listed.map(({ mean }) => mean).filter(Number.isFinite));
    return listed.flatMap((one) => [this.heading(one, digits), ...(one.group.isOpen ? one.rows : []).map((row) => row.node)]);
  }

  heading({ group, rows, scores, mean }, digits) {
    const spread = Math.sqrt(scores.reduce((sum, score) => sum + (score - mean) ** 2, 0) / (scores.length - 1));
    const words = [
      rows.length === 1 ? "1 run" : `${grouped(rows.length)} runs`,
      scores.length > 1 && `mean ${formatNumber(mean, digits)} ± ${formatNumber(spread, 4)}`,
      scores.length < rows.length && `${grouped(rows.length - scores.length)} not counted`,
    ];
    group.box = Object.assign(element("input"), { type: "checkbox", ariaLabel: `Draw the group ${group.label}` });
    group.box.rows = rows;
    const { color, dashed } = slotStyle(group.slot);
    group.button = element("button", "", swatch(color, dashed ? "dashed" : ""), element("b", "", group.label));
    Object.assign(group.button, { type: "button", ariaExpanded: String(group.isOpen), group });
    const text = element("div", "", group.button, " ", element("span", "note", words.filter(Boolean).join(" · ")));
    const cell = Object.assign(element("th", "", text), { colSpan: this.table.columns.length, scope: "rowgroup" });
    return element("tr", "group", element("td", "", group.box), cell);
  }
}
