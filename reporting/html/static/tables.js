// Any table as CSV, Markdown or LaTeX.

const PLAIN_NUMBER = /^[-+−]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?%?$/i;
const GROUPED_NUMBER = /^[-+−]?\d{1,3}(,\d{3})+(\.\d+)?$/;
const LATEX_SIGNS = {
  "\\": "\\textbackslash{}", "~": "\\textasciitilde{}", "^": "\\textasciicircum{}", "<": "\\textless{}", ">": "\\textgreater{}",
  "|": "\\textbar{}", "`": "\\textasciigrave{}", "[": "{[}", "]": "{]}", "*": "{*}",
  "±": "$\\pm$", "×": "$\\times$", "−": "$-$", "∞": "$\\infty$", "≤": "$\\le$", "≥": "$\\ge$", "≈": "$\\approx$", "·": "$\\cdot$",
  "µ": "$\\mu$", "°": "$^\\circ$", "…": "\\ldots{}", "→": "$\\to$", "↑": "$\\uparrow$", "↓": "$\\downarrow$",
};

// A cell that the page cut has its whole text as its title.
function copiedText(cell) {
  const text = cell.textContent;
  const holder = cell.title ? cell : cell.querySelector("[title]");
  if (!holder) return text;
  const shown = holder.textContent;
  const pieces = shown.split(/…|\.\.\.$/);
  const isCut = pieces.length > 1 && holder.title.startsWith(pieces[0]) && pieces.every((piece) => holder.title.includes(piece));
  return isCut ? text.replace(shown, () => holder.title) : text;
}

// A script that keeps only some of its rows on the page gives the table `allRows`.
function rowsOf(table) {
  const rows = table.allRows ? [...table.tHead.rows, ...table.allRows()] : [...table.rows];
  return rows.filter((row) => !row.hidden);
}

// Tables with the same columns as { head, body, numeric }: rows of text, and for each column whether it holds numbers.
function readTables(tables) {
  const rows = tables.flatMap(rowsOf);
  const grid = rows.map(() => []);
  const numeric = [];
  rows.forEach((row, at) => {
    let column = 0;
    for (const cell of [...row.cells].filter((one) => !one.hidden)) {
      while (grid[at][column] !== undefined) column++;
      for (const line of grid.slice(at, at + cell.rowSpan)) for (let n = 0; n < cell.colSpan; n++) line[column + n] = "";
      grid[at][column] = copiedText(cell);
      numeric[column] ||= cell.matches(".number");
    }
  });
  // Columns of tick boxes and of bars have no text.
  const columns = [...numeric.keys()].filter((column) => grid.some((line) => line[column]?.trim()));
  const lines = grid.map((line) => columns.map((column) => line[column] ?? ""));
  const isHead = (at) => rows[at].parentElement?.matches("thead");
  return { head: lines.filter((_, at) => isHead(at)), body: lines.filter((_, at) => !isHead(at)), numeric: columns.map((column) => numeric[column]) };
}

function tableAsCsv({ head, body, numeric }) {
  const cell = (text, column) => {
    const bare = numeric[column] && GROUPED_NUMBER.test(text) ? text.replaceAll(",", "") : text;
    return PLAIN_NUMBER.test(bare) ? bare.replace("−", "-") : csvCell(text);
  };
  return [...head, ...body].map((line) => `${line.map(cell).join(",")}\n`).join("");
}

function markdownCell(text) {
  // An underscore inside a word is no emphasis, and names are full of them.
  return text.replace(/[\\`*[\]<>|&~$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, "\\$&").replace(/\r\n?|\n/g, "<br>");
}

function tableAsMarkdown({ head, body, numeric }) {
  const line = (cells) => `| ${cells.join(" | ")} |\n`;
  // Markdown has exactly one row of headings.
  const headings = numeric.map((_, column) => head.map((cells) => cells[column]).filter(Boolean).join(" "));
  const [first, ...rest] = [headings, ...body].map((cells) => line(cells.map(markdownCell)));
  return first + line(numeric.map((isNumeric) => (isNumeric ? "---:" : "---"))) + rest.join("");
}

function latexCell(text) {
  const escaped = [...text.replace(/[\s\p{Cc}]+/gu, " ").replace(/\p{Cf}/gu, "")].map((sign) => LATEX_SIGNS[sign] ?? sign.replace(/[&%$#_{}]/, "\\$&"));
  return escaped.join("").replace(/-(?=-)/g, "-{}"); // two would become a dash
}

function tableAsLatex({ head, body, numeric }) {
  const part = (lines) => (lines.length ? [...lines.map((cells) => `${cells.map(latexCell).join(" & ")} \\\\`), "\\hline"] : []);
  const columns = numeric.map((isNumeric) => (isNumeric ? "r" : "l")).join("");
  return [`\\begin{tabular}{${columns}}`, "\\hline", ...part(head), ...part(body), "\\end{tabular}", ""].join("\n");
}

const TABLE_FORMATS = { CSV: [tableAsCsv, "csv"], Markdown: [tableAsMarkdown, "md"], LaTeX: [tableAsLatex, "tex"] };
