// Gives every figure a Save button and every table a Copy button, also those that a script adds later.

const PNG_SCALE = 3; // 300 dots an inch, where the picture is as wide as a page's text
const MOST_PNG_PIXELS = 16e6; // what a phone's canvas holds
const SAVED_WIDTH = { narrow: 560, wide: 800 };

// A figure whose script draws it has `picture(width)` or, if it is a line chart, `drawing(width, height)`.
function pictureOf(figure, width, height = Math.round(0.54 * width)) {
  if (figure.picture) return figure.picture(width);
  if (figure.drawing) return linePicture(figure, width, height);
  if (figure.matches(".bars")) return inLightColors(() => barsPicture(figure, width));
  return figure.matches(".parallel") ? parallelPicture(figure, width) : scatterPicture(figure, width);
}

function savedWidth(figure) {
  if (figure.matches(".parallel")) return Math.max(SAVED_WIDTH.wide, 80 + parseFloat(figure.style.minWidth));
  return figure.matches(".bars, .flame-graph, [data-shows=map], #heat-map") ? SAVED_WIDTH.wide : SAVED_WIDTH.narrow;
}

function saveFile(title, ending, blob) {
  const stem = [...title.replace(/[^\p{L}\p{N}_]+/gu, "-")].slice(0, 60).join("").replace(/^-|-$/g, "");
  const link = Object.assign(element("a"), { href: URL.createObjectURL(blob), download: `${stem || "figure"}.${ending}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return "Saved";
}

async function pngOf(svgFile) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(svgFile) });
  await image.decode();
  const scale = Math.min(PNG_SCALE, Math.sqrt(MOST_PNG_PIXELS / (image.width * image.height)));
  const canvas = Object.assign(element("canvas"), { width: scale * image.width, height: scale * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((done) => canvas.toBlob(done, "image/png"));
}

async function saveFigure(figure, ending) {
  const width = savedWidth(figure);
  const picture = pictureOf(figure, width);
  const text = new XMLSerializer().serializeToString(inLightColors(() => pictureSvg(picture, width)));
  const svgFile = new Blob(['<?xml version="1.0" encoding="UTF-8"?>\n', text, "\n"], { type: "image/svg+xml" });
  return saveFile(picture.title ?? "", ending, ending === "svg" ? svgFile : await pngOf(svgFile));
}

// Whether the text reached the clipboard. A page served over plain HTTP, or in a frame, has only the older way.
async function copyToClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return isCopied;
  }
}

async function copyTables(holder, [write, ending]) {
  const tables = holder.matches("table") ? [holder] : [...holder.querySelectorAll("table")].filter((table) => !table.hidden);
  const text = write(readTables(tables));
  return (await copyToClipboard(text)) ? "Copied" : saveFile(holder.ariaLabel ?? "table", ending, new Blob([text], { type: "text/plain" }));
}

// Puts the button above the node's right corner, where it takes no room.
function placeAbove(node, button) {
  if (node.parentElement.matches(".columns, .charts")) { // each child of these is a column
    const column = element("div");
    node.replaceWith(column);
    column.append(node);
  }
  node.before(element("div", "tools-above", button));
}

function offerSaving(figure) {
  const actions = { SVG: () => saveFigure(figure, "svg"), PNG: () => saveFigure(figure, "png") };
  if (figure.csvRows) actions.CSV = () => saveFile(pictureOf(figure, savedWidth(figure)).title, "csv", csvFile(figure.csvRows()));
  const button = menuButton("Save", "Save this figure", actions);
  const row = figure.querySelector(".controls") ?? figure.querySelector("figcaption");
  if (figure.matches("figure")) (row ?? figure).append(button);
  else placeAbove(figure.closest(".scroll") ?? figure, button);
  // A chart is one tab stop, so there a key stands in for the button.
  const plot = figure.querySelector(".plot[tabindex], .calls, :scope > a");
  if (!plot) return;
  Object.assign(button, { tabIndex: -1, title: "Save this figure (S)" });
  plot.ariaKeyShortcuts = "S";
  plot.addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() !== "s" || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    button.click();
  });
}

// The tables inside a `.one-table` are copied together.
function offerCopying(table) {
  const holder = table.closest(".one-table") ?? table.closest(".scroll") ?? table;
  if (holder.previousElementSibling?.matches(".tools-above")) return;
  // A script may put another table in this one's place.
  const copy = (format) => () => copyTables(button.parentElement.nextElementSibling, format);
  const actions = Object.fromEntries(Object.entries(TABLE_FORMATS).map(([name, format]) => [name, copy(format)]));
  const button = menuButton("Copy", "Copy this table", actions);
  placeAbove(holder, button);
}

const SAVED_FIGURES = "figure.chart, figure.small-chart, figure.figure, .flame-graph, .bars, svg.parallel";
const offered = new WeakSet();

function offerExport(root) {
  // A thousand runs have as many summaries, so each waits until it is opened.
  const wanted = `${SAVED_FIGURES}, table${root.matches(".run-summary") ? "" : ":not(.run-summary table)"}`;
  for (const node of [root, ...root.querySelectorAll(wanted)]) {
    if (!node.isConnected || !node.matches(wanted)) continue;
    if (node.matches("table")) offerCopying(node);
    else if (!offered.has(node)) offerSaving(node);
    offered.add(node);
  }
}

offerExport(document.querySelector("main"));
for (const name of ["focusin", "pointerover"]) {
  document.addEventListener(name, ({ target }) => target.closest?.(".run-summary") && offerExport(target.closest(".run-summary")));
}
new MutationObserver((changes) => {
  for (const { addedNodes } of changes) for (const node of addedNodes) if (node instanceof HTMLElement) offerExport(node);
}).observe(document.querySelector("main"), { childList: true, subtree: true });
