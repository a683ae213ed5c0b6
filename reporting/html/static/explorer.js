// The controls around a chart. Its configuration is views.Explorer.

const MOST_OVERLAID = 40;
const SERIES_COLORS = 8;
const DERIVED_TITLE = "Derived by Runfolio";

// A test for the names that hold every word of what was typed.
function searchFor(text) {
  const words = text.toLowerCase().split(/\s+/);
  return (name) => words.every((word) => name.toLowerCase().includes(word));
}

function optionGroup(label, options) {
  return Object.assign(element("optgroup", "", ...options), { label });
}

// Keeps a form's view controls in the URL, and calls `redraw` when they change.
function bindControls(form, chart, redraw) {
  for (const name of ["metric", "x", "log", "smooth", "rank", "right"]) {
    const control = form.elements[name];
    if (!control) continue;
    const key = `${form.id}.${name}`;
    const saved = view.get(key);
    if (control.type === "checkbox") control.checked = saved === null ? control.checked : saved === "1";
    else if (saved !== null && (!control.options || [...control.options].some((one) => one.value === saved))) control.value = saved;
    if (name === "metric") view.pin(key, control.value);
    control.addEventListener(control.type === "range" ? "input" : "change", () => {
      view.set(key, control.type === "checkbox" ? String(Number(control.checked)) : control.value);
      redraw();
    });
  }
  form.elements.csv.addEventListener("click", async () => downloadCsv(`${form.id}.csv`, await chart.csvRows()));
  form.addEventListener("submit", (event) => event.preventDefault());
}

// The axis that the reader chose if any of the lines has it, else the first of `axes` that the most lines have.
function chooseAxis(form, axes, lines) {
  const count = (axis) => lines.filter((line) => hasAxis(line.series, axis)).length;
  const counts = axes.map(count);
  const [wanted, options] = [view.get(`${form.id}.x`), [...(form.elements.x?.options ?? [])]];
  const isOffered = options.some((option) => option.value === wanted);
  const x = isOffered && count(wanted) ? wanted : axes[counts.indexOf(Math.max(...counts))];
  for (const option of options) option.disabled = !count(option.value);
  if (options.length) form.elements.x.value = x;
  return x;
}

class Explorer {
  constructor(form) {
    this.form = form;
    this.config = ownJson(form);
    this.chart = new LineChart(form.querySelector("figure"), () => this.spec());
    this.list = form.elements.metrics;
    this.options = [...this.list.options];
    const saved = new Set(view.all(`${form.id}.metric`));
    const known = this.config.choices.some((choice) => saved.has(choice.name));
    this.select(known ? saved : new Set(this.config.initial));
    view.pin(`${form.id}.metric`, ...this.config.initial);
    this.offerAxes();
    bindControls(form, this.chart, () => this.draw());
    this.list.addEventListener("change", () => this.changed());
    form.elements.search.addEventListener("input", () => this.filter());
    form.elements.search.addEventListener("keydown", (event) => this.searchKey(event));
  }

  // Any metric can have the right axis, and any rising one can be the x axis.
  offerAxes() {
    const { elements } = this.form;
    const { choices } = this.config;
    elements.right?.append(...choices.filter(({ single }) => !single).map(({ name }) => new Option(name, name)));
    const rising = choices.filter((choice) => choice.rises).map(({ name, series }) => {
      AXES[`metric:${name}`] = { label: name, series };
      return new Option(name, `metric:${name}`);
    });
    if (rising.length) elements.x?.append(optionGroup("Rising metrics", rising));
  }

  select(names) {
    this.options.forEach((option, index) => (option.selected = names.has(this.config.choices[index].name)));
  }

  // Shows this metric, alone or over those that are shown.
  open(name, isAdded) {
    const { right } = this.form.elements;
    if (right && (!isAdded || right.value === name)) {
      right.value = "";
      view.set(`${this.form.id}.right`, null);
    }
    this.select(new Set([name, ...(isAdded ? this.chosen().map((choice) => choice.name) : [])]));
    this.filter();
    const option = this.options[this.config.choices.findIndex((choice) => choice.name === name)];
    this.list.scrollTop += option.getBoundingClientRect().top - this.list.getBoundingClientRect().top - this.list.clientHeight / 2;
    this.changed();
  }

  chosen() {
    return this.config.choices.filter((_, index) => this.options[index].selected);
  }

  matches() {
    const matches = searchFor(this.form.elements.search.value);
    return this.options.filter((option) => matches(option.value));
  }

  // What is drawn stays listed, so that it can be taken off again.
  filter() {
    const matches = new Set(this.matches());
    const selected = new Set(this.options.filter((option) => option.selected));
    const listed = (derived) => this.options.filter((option, index) => {
      return this.config.choices[index].derived === derived && (selected.has(option) || matches.has(option));
    });
    const derived = listed(true);
    this.list.replaceChildren(...listed(false), ...(derived.length ? [optionGroup(DERIVED_TITLE, derived)] : []));
    for (const option of this.options) option.selected = selected.has(option);
  }

  searchKey(event) {
    if (event.key === "ArrowDown") this.list.focus();
    else if (event.key === "Enter") {
      const typed = this.form.elements.search.value.trim();
      const exact = this.options.filter((option) => option.value === typed);
      const matches = this.matches();
      const logged = matches.filter((option) => option.parentElement === this.list);
      const added = [exact, logged, matches].find((options) => options.length) ?? [];
      for (const option of added.slice(0, MOST_OVERLAID)) option.selected = true;
      this.changed();
    } else return;
    event.preventDefault();
  }

  changed() {
    view.set(`${this.form.id}.metric`, ...this.chosen().slice(0, MOST_OVERLAID).map((choice) => choice.name));
    this.draw();
  }

  draw() {
    return this.chart.draw();
  }

  spec() {
    const { elements } = this.form;
    const onRight = this.config.choices.find((choice) => elements.right?.value && choice.name === elements.right.value);
    const chosen = this.chosen().filter((choice) => choice !== onRight);
    const left = chosen.slice(0, MOST_OVERLAID);
    const shown = onRight ? [...left, onRight] : left;
    const rank = elements.rank?.value ?? "";
    // Two metrics can be told apart by their dashes, which leaves the colours to the trainings.
    const trainings = shown.length <= 2 ? this.config.trainings : null;
    const taken = new Set();
    let spare = 0;
    const lines = shown.map(({ name, series, unit, color, ranks }, index) => {
      const own = rank !== "" && ranks !== null;
      const fixed = color && !taken.has(color) && taken.add(color);
      return {
        series: own ? ranks : series,
        member: own ? Number(rank) : -1,
        label: own ? `${name} (rank ${rank})` : rank === "" ? name : `${name} (all ranks)`,
        color: fixed ? color : `series-${spare++ % SERIES_COLORS}`,
        dashed: trainings ? index === 1 : !fixed && Math.floor((spare - 1) / SERIES_COLORS) % 2 === 1,
        smooth: elements.smooth.value / 100,
        right: left.length > 0 && index === left.length,
        unit,
      };
    });
    const units = new Set((left.length ? left : shown).map((choice) => choice.unit));
    return {
      title: shown.map((choice) => choice.name).join(", "),
      lines,
      x: chooseAxis(this.form, this.config.axes, lines),
      unit: units.size === 1 ? shown[0].unit : "",
      log: elements.log.checked,
      shaded: this.config.shaded,
      trainings,
      note: chosen.length > left.length && `Showing the first ${left.length} of ${chosen.length} chosen metrics.`,
    };
  }
}
