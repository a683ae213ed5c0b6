// Pictures of the figures that the page lays out itself: stacked bars, and the comparison's dots and lines.

// A colour as the browser computed it, such as a mix of two, in the form that every program reads.
function plainColor(computed) {
  const mixed = computed.match(/^color\(srgb (\S+) (\S+) ([^\s)]+)/);
  return mixed ? `rgb(${mixed.slice(1).map((share) => Math.round(255 * share))})` : computed;
}

function sectionTitle(node) {
  return node.closest("section")?.querySelector("h2")?.textContent ?? "";
}

// `bars` holds a label, a bar and a total for each row.
function barsPicture(bars, width) {
  const rows = [...bars.querySelectorAll(".bar")].map((bar) => [bar.previousElementSibling.textContent, bar, bar.nextElementSibling.textContent]);
  const style = { size: 12, color: "ink" };
  const paint = (pen) => {
    const widest = (column) => Math.min(0.3 * width, Math.max(...rows.map((row) => pen.measure(row[column], style))) + 1);
    const [left, right] = [widest(0) + 10, widest(2) + 10];
    const pixels = (percent) => ((parseFloat(percent) || 0) / 100) * (width - left - right);
    rows.forEach(([label, bar, total], row) => {
      const isLane = bar.matches(".lane");
      pen.text(pen.shorten(label, left - 10, style), 0, 24 * row + 10, style);
      pen.text(pen.shorten(total, right - 10, style), width, 24 * row + 10, { ...style, align: "end" });
      if (isLane) pen.rect(left, 24 * row, pixels(100), 20, "grid");
      let x = left;
      for (const segment of bar.children) {
        const length = Math.max(pixels(segment.style.width), isLane ? 2 : 0);
        x += pixels(segment.style.marginLeft);
        pen.rect(x, 24 * row, length, 20, plainColor(getComputedStyle(segment).backgroundColor));
        x += length;
      }
    });
    return 24 * rows.length + 2;
  };
  const statuses = new Map([...bars.querySelectorAll(".lane > span")].map((segment) => [segment.title, segment]));
  const lanes = [...statuses].map(([text, segment]) => ({ color: getComputedStyle(segment).backgroundColor, style: "block", text }));
  const legend = bars.nextElementSibling?.matches(".legend") ? legendEntries(bars.nextElementSibling) : lanes;
  return { title: sectionTitle(bars), legend, paint };
}

// Repaints an SVG of the page, whose places are percentages and whose colours come from the style sheet.
function paintFigureSvg(pen, svg, frame) {
  const across = (length) => frame.left + parseFloat(length) * (String(length).endsWith("%") ? frame.width / 100 : 1);
  const down = (length) => frame.top + parseFloat(length) * (String(length).endsWith("%") ? frame.height / 100 : 1);
  for (const node of svg.querySelectorAll(":is(line, polyline, circle, text):not(.filtered-out)")) {
    const [style, at] = [getComputedStyle(node), (name) => node.getAttribute(name) ?? "0"];
    const stroke = style.stroke !== "none" && { stroke: style.stroke, width: parseFloat(style.strokeWidth) };
    if (node.matches("line")) pen.path(`M${across(at("x1"))} ${down(at("y1"))}L${across(at("x2"))} ${down(at("y2"))}`, stroke);
    else if (node.matches("polyline")) {
      const points = [...node.points].map(({ x, y }) => [across(`${x}%`), down(`${y}%`)].map(hundredths));
      const dash = style.strokeDasharray.match(/[\d.]+/g) ?? [];
      pen.path(`M${points.join("L")}`, { ...stroke, dash, alpha: Number(style.strokeOpacity) });
    } else if (node.matches("circle")) {
      const outline = circlePath(across(at("cx")), down(at("cy")), Number(at("r")));
      pen.path(outline, { fill: style.fill, alpha: Number(style.fillOpacity) });
      if (stroke) pen.path(outline, stroke);
    } else {
      const [size, x, y] = [parseFloat(style.fontSize), across(at("x")) + Number(at("dx")), down(at("y")) + Number(at("dy"))];
      const font = { size, bold: style.fontWeight > 400, color: style.fill, align: style.textAnchor, halo: node.hasAttribute("dx") };
      pen.text(node.textContent, x, y - 0.35 * size, font);
    }
  }
}

// The kinds of mark that the SVG shows, from [selector, colour, style, text].
function marksIn(svg, kinds) {
  const shown = kinds.filter(([selector]) => svg.querySelector(`${selector}:not(.filtered-out)`));
  return shown.map(([, color, style, text]) => ({ color, style, text }));
}

function scatterPicture(figure, width) {
  const svg = figure.querySelector("svg");
  const { xLabel, yLabel } = figure.dataset;
  const paint = (pen) => {
    const labels = [...svg.querySelectorAll("text[x='-6']")].map((text) => pen.measure(text.textContent));
    const left = Math.ceil(Math.max(20, ...labels)) + 26;
    const frame = { left, top: 6, width: width - left - 14, height: Math.round(0.5 * width) };
    const below = parseFloat(svg.style.getPropertyValue("--below")); // for further rows of labels
    paintFigureSvg(pen, svg, frame);
    pen.text(pen.shorten(xLabel, frame.width), left + frame.width / 2, frame.height + below + 36, { align: "middle" });
    pen.text(pen.shorten(yLabel, frame.height), 6, frame.top + frame.height / 2, { align: "middle", turn: -90 });
    return frame.height + below + 46;
  };
  const legend = marksIn(svg, [
    ["polyline.measured", "info", "", "measured"],
    ["polyline.ideal", "info", "dashed", "ideal"],
    ["circle.winner", "good", "dot", "the winner"],
    ["polyline.front", "ink", "", "best trade-offs"],
    ["circle:not([class]):not([data-run='-1'])", "info", "dot", "other runs"],
    ["circle.stopped", "info", "ring", "failed, stopped early or still running"],
    ["circle.diverged", "critical", "dot", "diverged"],
  ]);
  return { ...captionedPicture(figure, paint), legend };
}

function parallelPicture(svg, width) {
  const top = parseFloat(svg.style.marginTop); // the axes' names
  const paint = (pen) => (paintFigureSvg(pen, svg, { left: 0, top, width, height: 280 }), top + 292);
  const legend = marksIn(svg, [
    ["polyline.winner", "good", "", "the winner"],
    ["polyline:not(.winner)", "info", "", "other runs; stronger lines scored better"],
  ]);
  return { title: sectionTitle(svg), legend, paint };
}
