// Numbers as text, and DOM nodes that hold users' text as text.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function swatch(color, style = "") {
  const node = element("span", `swatch ${style}`);
  node.style.color = `var(--${color})`;
  return node;
}

function cssColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function ownJson(node) {
  return JSON.parse(node.querySelector(":scope > script").textContent);
}

function grouped(value) {
  const [whole, fraction] = String(value).split(".");
  return whole.replace(/\B(?=(\d{3})+$)/g, ",") + (fraction ? `.${fraction}` : "");
}

function formatNumber(value, digits = 5) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "−∞";
  const size = Math.abs(value);
  if (Number.isSafeInteger(value)) return grouped(value);
  if (size < 1e-4 || size >= 1e15) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  // No zeros stand in for digits before the point.
  return grouped(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// The significant digits that tell a user's values apart where they are shown together, and from a perfect score.
function digitsToTellApart(values) {
  const all = [...values, ...[1, 100].filter((perfect) => values.some((value) => value < perfect))];
  const distinct = (digits) => new Set(all.map((value) => formatNumber(value, digits))).size;
  const most = distinct(14);
  let digits = 5;
  while (distinct(digits) < most) digits++;
  return digits;
}

// The multiple of a base unit that suits values up to `size`, as [factor, name].
function displayUnit(unit, size) {
  const pick = (steps) => steps.findLast(([factor]) => size >= 2 * factor) ?? steps[0];
  if (unit === "B" || unit === "B/s") {
    return pick(["", "Ki", "Mi", "Gi", "Ti"].map((prefix, power) => [1024 ** power, prefix + unit]));
  }
  if (unit === "s") return pick([[1e-6, "µs"], [1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"]]);
  if (unit === "J") return pick([[1, "J"], [1e3, "kJ"], [3.6e6, "kWh"]]);
  return [1, unit];
}

// A value with no unit is the user's own, and `digits` applies to it.
function formatQuantity(value, unit, digits = digitsToTellApart([value])) {
  if (!unit || !Number.isFinite(value)) return formatNumber(value, digits);
  const [factor, name] = displayUnit(unit, 2 * Math.abs(value) || 2);
  return `${formatNumber(value / factor, 4)} ${name}`;
}

function csvCell(cell) {
  if (typeof cell === "number" && Number.isFinite(cell)) return String(cell);
  // A spreadsheet runs text that starts like a formula, even inside quotes.
  const text = /^\s*[=+\-@＝＋－＠]|^[\t\r]/.test(String(cell)) ? `'${cell}` : String(cell);
  return /[",;\r\n\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvFile(rows) {
  const text = rows.map((row) => row.map(csvCell).join(",")).join("\r\n");
  return new Blob(["\ufeff", text, "\r\n"], { type: "text/csv" });
}

function downloadCsv(name, rows) {
  const link = element("a");
  link.href = URL.createObjectURL(csvFile(rows));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
