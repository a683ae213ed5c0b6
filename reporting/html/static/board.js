// The leaderboard: ties its table, filter, groups, curves and summaries together, and keeps the reader's choices in the address.

// Which runs are ticked. The address names them by id, so a page that is built again with more runs keeps them.
class Ticks {
  constructor(rows, initial) {
    const byId = new Map(rows.map((row) => [row.id, row]));
    view.pin("runs", initial.map((run) => rows[run].id).join("~"));
    // A run's place in this list is its colour. Unticking leaves a gap, so the others keep theirs.
    this.slots = view.get("runs")?.split("~").map((id) => byId.get(id)) ?? initial.map((run) => rows[run]);
    // In groups every run counts until it is unticked.
    this.dropped = new Set(view.get("without")?.split("~"));
  }

  has(row, inGroups) {
    return inGroups ? !this.dropped.has(row.id) : this.slots.includes(row);
  }

  set(rows, isTicked, inGroups) {
    for (const row of rows.filter((one) => this.has(one, inGroups) !== isTicked)) {
      if (inGroups) this.dropped[isTicked ? "delete" : "add"](row.id);
      else if (isTicked) this.slots[[...this.slots, undefined].indexOf(undefined)] = row;
      else this.slots[this.slots.indexOf(row)] = undefined;
    }
    if (inGroups) view.set("without", [...this.dropped].join("~") || null);
    else view.set("runs", this.slots.map((row) => row?.id ?? "").join("~").replace(/~+$/, ""));
  }
}

class Board {
  constructor(section) {
    this.form = section.querySelector("form");
    this.hint = section.querySelector(".filter-hint");
    this.table = new BoardTable(section.querySelector(".board"));
    this.runFilter = new RunFilter(this.table);
    this.groups = new RunGroups(this.table, ownJson(section));
    this.marks = [...document.querySelectorAll("svg [data-run]:not([data-run='-1'])")];
    this.allBox = section.querySelector("thead input");
    const form = document.getElementById("overlay");
    const names = this.table.column("run").cells.map((cell) => cell.whole);
    this.overlay = form && new Overlay(form, names, () => this.ticked());
    this.ticks = new Ticks(this.table.rows, this.overlay?.config.initial ?? []);
    this.table.offerColumns(section.querySelector(".column-choice"));
    this.listenToControls();
    this.listenToTable();
    this.groups.choose(this.form.elements.group.value);
    if (view.get("colours")) view.set("colours", this.groups.savedColours());
    else if (this.inGroups) view.pin("colours", this.groups.savedColours());
    this.table.sort(view.get("sort"));
    this.filter();
    this.summaries = new RunSummaries(section, this.table, this.overlay, (run) => this.overlay.mainSpec(run, this.slotOf(this.table.rows[run]) ?? 0));
  }

  get inGroups() {
    return this.groups.all !== null;
  }

  listenToControls() {
    const { filter, status, group } = this.form.elements;
    group.append(...this.groups.options());
    group.value = view.get("group") ?? this.groups.config.initial;
    group.value ||= "";
    group.addEventListener("change", () => {
      view.set("group", group.value);
      view.set("colours", null);
      this.groups.choose(group.value);
      view.set("colours", this.groups.savedColours());
      this.list();
      this.draw();
    });
    for (const control of [filter, status].filter(Boolean)) {
      control.value = view.get(control.name) ?? "";
      control.value ||= ""; // no run has that status any more
      control.addEventListener("input", () => {
        view.set(control.name, control.value || null);
        this.filter();
        // The table answers each key at once, and the chart when typing pauses.
        delete this.overlay?.charts[0].figure.dataset.drawn;
        clearTimeout(this.redraw);
        this.redraw = setTimeout(() => this.draw(), 200);
      });
    }
    this.form.addEventListener("submit", (event) => event.preventDefault());
  }

  listenToTable() {
    const { table } = this;
    for (const { header, id } of table.columns) {
      header.firstChild.addEventListener("click", () => {
        view.set("sort", header.ariaSort === "ascending" ? `-${id}` : id);
        table.sort(view.get("sort"));
        this.list();
      });
    }
    table.body.parentElement.allRows = () => (this.inGroups ? this.groups.listed().flatMap(({ rows }) => rows) : table.listed()).map((row) => row.node);
    table.body.addEventListener("click", ({ target }) => {
      const group = target.closest("button")?.group;
      if (!group) return;
      group.wasOpened = !group.isOpen;
      this.list(true);
      group.button.focus({ preventScroll: true });
    });
    table.scroller.addEventListener("change", ({ target: box }) => {
      if (box === this.allBox) {
        const listed = box.checked ? table.listed().slice(0, this.inGroups ? Infinity : MOST_OVERLAID) : [];
        this.ticks.set(table.rows.filter((row) => !listed.includes(row)), false, this.inGroups);
        this.ticks.set(listed, true, this.inGroups);
      } else this.ticks.set(box.rows ?? table.rows.filter((row) => row.box === box), box.checked, this.inGroups);
      view.set("colours", this.groups.savedColours());
      this.showTicks();
      this.draw();
    });
  }

  filter() {
    const { filter, status } = this.form.elements;
    const { rows } = this.table;
    const tests = this.runFilter.read(filter.value);
    if (status?.value) tests.push((run) => this.table.column("status").cells[run].shown === status.value);
    for (const row of rows) row.passes = tests.every((holds) => holds(row.run));
    this.list();
    for (const mark of this.marks) mark.classList.toggle("filtered-out", !rows[mark.dataset.run].passes);
    const count = this.table.listed().length;
    this.form.querySelector("output").value = `${tests.length ? `${grouped(count)} of ` : ""}${grouped(rows.length)} runs`;
    this.hint.textContent = this.runFilter.hints.join(" ") || (count ? "" : "No run meets all of these together.");
    this.hint.hidden = !this.hint.textContent;
  }

  list(keepsPlace = false) {
    this.table.list(this.inGroups ? this.groups.lines() : this.table.listed().map((row) => row.node), keepsPlace);
    this.showTicks();
  }

  // The number of a run's colour, if it has one.
  slotOf(row) {
    const slot = this.inGroups ? this.groups.of.get(row).slot : this.ticks.slots.indexOf(row);
    return slot < 0 ? null : slot;
  }

  showTicks() {
    const show = (box, rows, slot) => {
      const count = rows.filter((row) => this.ticks.has(row, this.inGroups)).length;
      Object.assign(box, { checked: count > 0 && count === rows.length, indeterminate: count > 0 && count < rows.length });
      box.style.accentColor = slot === null ? "" : `var(--${slotStyle(slot).color})`;
    };
    const listed = this.table.listed();
    for (const row of listed) show(row.box, [row], this.slotOf(row));
    for (const { box, slot } of this.groups.all ?? []) if (box) show(box, box.rows, slot);
    if (this.inGroups) show(this.allBox, listed, null);
    else this.allBox.indeterminate = false;
  }

  // What the curves are to show: the ticked runs that pass the filter, singly or in their groups.
  ticked() {
    const isTicked = (row) => row.passes && this.ticks.has(row, this.inGroups);
    if (!this.inGroups) return this.table.rows.filter(isTicked).map((row) => ({ slot: this.slotOf(row), runs: [row.run] }));
    const groups = this.groups.listed().map(({ group: { label, slot }, rows }) => ({ label, slot, runs: rows.filter(isTicked).map((row) => row.run) }));
    return groups.filter(({ runs }) => runs.length);
  }

  draw() {
    return Promise.all([this.overlay?.draw(), this.summaries.draw()]);
  }
}
