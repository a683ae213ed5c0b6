// Wires the page up. A chart is drawn when it is first seen, and the rest when the browser has nothing to do.

const drawers = new Map();
const drawn = new Set();
const keeper = new Keeper();

for (const figure of document.querySelectorAll("figure.chart[id]")) {
  const chart = figure.matches(".heat-map") ? new HeatMap(figure) : new LineChart(figure, () => ownJson(figure));
  drawers.set(figure, () => chart.draw());
}
for (const form of document.querySelectorAll("form.explorer")) {
  const explorer = new Explorer(form);
  drawers.set(form, () => explorer.draw());
  const node = document.querySelector(`[data-explorer="${form.id}"]`);
  if (!node) continue;
  const grid = new MetricGrid(node, explorer);
  drawers.set(node, () => grid.draw());
  addEventListener("beforeprint", () => grid.drawListed());
}

for (const figure of document.querySelectorAll("figure.sample")) {
  const { histogram } = new SampleSlider(figure);
  if (histogram) drawers.set(figure, () => histogram.draw());
}

const layersSection = document.getElementById("layers");
if (layersSection) {
  const layers = new Layers(layersSection);
  drawers.set(layersSection, () => layers.draw());
}

const linesSection = document.getElementById("lines");
if (linesSection) {
  const lines = new Lines(linesSection);
  drawers.set(linesSection, () => lines.draw());
}

const leaderboard = document.getElementById("leaderboard");
if (leaderboard) {
  const board = new Board(leaderboard);
  if (board.overlay) drawers.set(board.overlay.form, () => board.draw());
}

let drawing = Promise.resolve();

// A tab in the background paints nothing, so the wait has a limit.
function afterPaint() {
  return new Promise((resume) => {
    requestAnimationFrame(() => setTimeout(resume));
    setTimeout(resume, 200);
  });
}

// One at a time, with a paint between, so that the first chart shows without waiting for the others.
function drawOnce(node) {
  if (drawn.has(node)) return drawing;
  drawn.add(node);
  drawing = drawing.then(drawers.get(node)).catch(reportError).then(afterPaint);
  return drawing;
}

const isFoldedAway = (node) => node.closest("details:not([open])") !== null;

async function drawTheRest() {
  for (const node of drawers.keys()) {
    await new Promise((resume) => (window.requestIdleCallback ?? setTimeout)(resume));
    if (!isFoldedAway(node)) await drawOnce(node);
  }
  keeper.restore();
  document.body.dataset.ready = "";
}

for (const id of view.all("open")) document.getElementById(id)?.setAttribute("open", "");
document.addEventListener("toggle", () => {
  const open = [...document.querySelectorAll("details[open][id]")].map((details) => details.id);
  if (String(open) !== String(view.all("open"))) view.set("open", ...open);
}, true);

keeper.restore();

const onScreen = new IntersectionObserver((entries) => {
  for (const { isIntersecting, target } of entries) if (isIntersecting && !isFoldedAway(target)) drawOnce(target);
});
for (const node of drawers.keys()) onScreen.observe(node);
document.addEventListener("toggle", ({ target }) => {
  for (const node of drawers.keys()) if (target.contains(node) && !isFoldedAway(node)) drawOnce(node);
}, true);
setTimeout(() => drawing.then(drawTheRest), 300);

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const node of drawn) drawers.get(node)();
});

listenForLinks();
