// What is typed into the leaderboard's filter: words, and conditions on columns such as `lr < 0.01` or `duration>2min`.

const FILTER_TERM = /("[^"]*"|[^\s<>=!≤≥≠"]+)\s*(<=|>=|!=|==|[<>=≤≥≠])\s*("[^"]*"|'[^']*'|\[[^=<>]*\]|\([^=<>]*\)|\S*)|("[^"]*"|\S+)/g;
const RANGE = /(?<=^|\s)(-?\.?\d[^\s<≤]*)\s*(<=|[<≤])\s*([^\s<>=≤]+)\s*(?=[<≤])/g; // as in `0.01 < lr < 0.1`
const OPERATORS = { "==": "=", "≤": "<=", "≥": ">=", "≠": "!=" };
const SECONDS_IN = { µs: 1e-6, us: 1e-6, ms: 1e-3, s: 1, sec: 1, m: 60, min: 60, h: 3600, d: 86400 };
const TIME_UNIT = "(?:µs|us|ms|sec|min|s|m|h|d)";
const SPACED_DURATION = new RegExp(`([<>=≤≥≠]\\s*)((?:[\\d.]+\\s*${TIME_UNIT}(?:\\s+|$))+)`, "g");
const MOST_HINTED = 8;

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");
const unspaced = (text) => text.replace(/\s/g, "");

function someOf(texts) {
  const more = texts.length - MOST_HINTED;
  return texts.slice(0, MOST_HINTED).join(", ") + (more > 0 ? ` and ${grouped(more)} more` : "");
}

// NaN unless the text is a number, in the column's own terms: `1,024`, `1e-3` or `3min12s`.
function typedNumber(text, kind) {
  const number = Number(text.replace(/,(?=\d{3}(\D|$))/g, "").replace("−", "-"));
  if (kind !== "duration" || !Number.isNaN(number)) return number;
  const parts = [...text.matchAll(new RegExp(`([\\d.]+)(${TIME_UNIT})`, "g"))];
  return parts.map(([whole]) => whole).join("") === text ? parts.reduce((sum, [, count, unit]) => sum + count * SECONDS_IN[unit], 0) : NaN;
}

function significantDigits(text) {
  return text.replace(/e.*|\D/g, "").replace(/^0+/, "").length;
}

class RunFilter {
  constructor(table) {
    this.table = table;
    // Columns that are switched off count too, so a folder's name finds its runs.
    const searched = table.columns.filter((column) => column.kind === "param" || !column.isNumeric || column.kind === "score");
    this.searched = () => (this.texts ??= table.rows.map(({ node, run }) => {
      const remark = node.querySelector(".note")?.title ?? "";
      return [remark, ...searched.flatMap(({ cells }) => [cells[run].shown, cells[run].whole])].join("\n").toLowerCase();
    }));
  }

  // A test of a run's number for each term. Afterwards `hints` says what was not understood, or matched nothing.
  read(typed) {
    this.hints = [];
    const joined = typed.toLowerCase()
      .replace(RANGE, (_, least, operator, name) => `${name}${operator === "<" ? ">" : ">="}${least} ${name}`)
      .replace(SPACED_DURATION, (_, operator, time) => `${operator}${time.replace(/\s/g, "")} `);
    const choices = []; // for each term, the tests that `or` joins
    let isJoined = false;
    for (const [term, name, operator, operand, word] of joined.matchAll(FILTER_TERM)) {
      if (["and", "&", "&&"].includes(word)) continue;
      if (choices.length && ["or", "|", "||"].includes(word)) {
        isJoined = true;
        continue;
      }
      const test = word ? this.word(unquoted(word)) : this.condition(term, unquoted(name), OPERATORS[operator] ?? operator, unquoted(operand).replace(/,$/, ""));
      if (test && isJoined) choices.at(-1).push(test);
      else if (test) choices.push([test]);
      isJoined = false;
    }
    return choices.map((tests) => (run) => tests.some((holds) => holds(run)));
  }

  matchesAny(holds) {
    return this.table.rows.some(({ run }) => holds(run));
  }

  word(word, hint = `No run's name, path, parameters, tags or notes hold “${word}”.`) {
    const texts = this.searched();
    const holds = (run) => texts[run].includes(word);
    if (!this.matchesAny(holds)) this.hints.push(hint);
    return holds;
  }

  // By its own name before another, a parameter before one of ours, and at last by the end of a nested name.
  columnNamed(name) {
    const { columns } = this.table;
    const params = columns.filter((column) => column.kind === "param");
    const endings = params.filter(({ names }) => names[0].split(/[/.]/).at(-1) === name);
    const titled = name === "status" ? null : params.find(({ names }) => names[0] === name);
    return titled ?? columns.find(({ names }) => names.includes(name)) ?? (endings.length === 1 ? endings[0] : null);
  }

  condition(term, name, operator, operand) {
    const column = this.columnNamed(name);
    if (!column) return this.word(term, this.unknownColumn(name)); // Ray Tune's folders have names like `lr=0.1`
    if (!operand) return null; // still being typed
    const order = this.comparison(column, operand, operator);
    if (!order) return null;
    const accepts = { "=": (by) => by === 0, "!=": (by) => by !== 0, "<": (by) => by < 0, ">": (by) => by > 0, "<=": (by) => by <= 0, ">=": (by) => by >= 0 }[operator];
    const holds = (run) => accepts(order(column.cells[run]));
    if (!this.matchesAny(holds)) this.hints.push(`No run has ${term}. ${this.valuesOf(column)}`);
    return holds;
  }

  // A function that is 0 for a cell that equals what was typed, has a sign for one above or below it, and else is NaN.
  comparison(column, operand, operator) {
    const reads = ({ shown, whole }) => [shown, whole].some((text) => unspaced(text.toLowerCase()) === unspaced(operand));
    const isEquality = operator === "=" || operator === "!=";
    if (column.kind === "date") {
      const moment = operand.replace("t", " ");
      if (!/^\d{4}(-\d\d(-\d\d( \d\d(:\d\d)?)?)?)?$/.test(moment)) return this.reject("Write a date as 2025-03-14, or as 2025-03-14T09:30.");
      return ({ shown }) => (shown ? naturalOrder(shown.slice(0, moment.length), moment) : NaN);
    }
    const limit = column.isNumeric ? typedNumber(operand, column.kind) : NaN;
    if (Number.isNaN(limit)) {
      if (!isEquality && !column.isNumeric) return this.reject(`${column.title} holds no numbers, so it takes only = and !=.`);
      if (!isEquality) return this.reject(`“${operand}” is no ${column.kind === "duration" ? "time, such as 90s, 5min or 2h" : "number"}.`);
      const items = (cell) => (column.kind === "list" ? cell.whole.toLowerCase().split(", ") : []);
      const asKind = (cell) => column.kind === "finding" && cell.shown === operand.replaceAll("_", " ");
      return (cell) => (reads(cell) || items(cell).includes(operand) || asKind(cell) ? 0 : NaN);
    }
    // Legends and sentences round a long number, and what is read there should find its run.
    const digits = significantDigits(operand);
    const asShown = (cell) => cell.number === limit || typedNumber(cell.shown.replace(/\s/g, "") || "none", column.kind) === limit;
    const rounds = ({ number }) => !Number.isInteger(number) && Number(number?.toPrecision(Math.min(digits, 17))) === limit;
    const isRounded = isEquality && digits >= 3 && !column.cells.some(asShown) && column.cells.some(rounds);
    if (isRounded) this.hints.push(`Going by ${column.title} rounded to ${digits} digits.`);
    return (cell) => ((isRounded ? rounds(cell) : asShown(cell)) ? 0 : (cell.number ?? NaN) - limit);
  }

  reject(hint) {
    this.hints.push(`${hint} That condition is left out.`);
    return null;
  }

  unknownColumn(name) {
    const constants = [...document.querySelectorAll("#constant th")];
    const constant = constants.find((header) => header.textContent.toLowerCase() === name);
    if (constant) return `${constant.textContent} is ${constant.nextSibling.textContent.slice(0, 80)} in every run.`;
    const names = this.table.columns.slice(1).map(({ title, names: known, kind }) => (kind === "param" ? title : (known[1] ?? known[0])));
    const close = names.filter((one) => one.toLowerCase().includes(name) || name.includes(one.toLowerCase()));
    return `No column is called “${name}”. Try ${someOf([...new Set([...close, ...names])])}.`;
  }

  valuesOf({ title, cells }) {
    const numbers = cells.filter(({ number }) => number !== null).sort((a, b) => a.number - b.number);
    if (numbers.length) return `${title} goes from ${numbers[0].shown} to ${numbers.at(-1).shown}.`;
    return `${title} is one of ${someOf([...new Set(cells.map(({ shown }) => shown))].filter(Boolean).sort(naturalOrder))}.`;
  }
}
