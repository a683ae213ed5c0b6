// The only file that talks to BokehJS. Users' text never reaches it: Bokeh would read HTML and TeX in it.

const Models = Bokeh.Models;
const FONT = getComputedStyle(document.body).fontFamily;
const field = (name) => ({ field: name });

class Plot {
  constructor({ logX = false, logY = false, onZoom = null } = {}) {
    const scale = (log) => (log ? new Models.LogScale() : new Models.LinearScale());
    this.model = new Models.Plot({
      x_range: new Models.Range1d({ start: 1, end: 2 }),
      y_range: new Models.Range1d({ start: 1, end: 2 }),
      x_scale: scale(logX),
      y_scale: scale(logY),
      sizing_mode: "stretch_both",
      toolbar_location: null,
      title: null,
      background_fill_color: null,
      border_fill_color: null,
      outline_line_color: null,
      min_border_left: 44,
      min_border_right: 14,
      min_border_top: 8,
      min_border_bottom: 0,
      lod_threshold: null,
    });
    this.axes = { x: this.addAxis("below"), y: this.addAxis("left") };
    this.grid = new Models.Grid({ dimension: 1, axis: this.axes.y, grid_line_color: cssColor("grid") });
    this.model.add_layout(this.grid);
    // On a touch screen a drag has to scroll the page; the buttons zoom there.
    if (onZoom && !matchMedia("(pointer: coarse)").matches) this.addZoom(onZoom);
  }

  addAxis(side) {
    const muted = cssColor("muted");
    const axis = new Models.LinearAxis({
      ticker: new Models.FixedTicker({ ticks: [] }),
      axis_line_color: side === "below" ? cssColor("rule") : null,
      major_tick_line_color: side === "below" ? cssColor("rule") : null,
      major_tick_in: 0,
      major_tick_out: side === "below" ? 4 : 1,
      minor_tick_line_color: null,
      major_label_text_color: muted,
      major_label_text_font: FONT,
      major_label_text_font_size: "11px",
      axis_label_text_color: muted,
      axis_label_text_font: FONT,
      axis_label_text_font_size: "11px",
      axis_label_text_font_style: "normal",
      axis_label_standoff: 2,
    });
    this.model.add_layout(axis, side);
    return axis;
  }

  addZoom(onZoom) {
    const drag = new Models.BoxZoomTool({ dimensions: "width" });
    const wheel = new Models.WheelZoomTool({ dimensions: "width", modifiers: { ctrl: true } });
    this.model.add_tools(drag, wheel);
    this.model.toolbar.setv({ active_drag: drag, active_scroll: wheel });
    const range = this.model.x_range;
    range.change.connect(() => {
      if (!this.settingRange) queueMicrotask(() => onZoom([range.start, range.end]));
    });
  }

  setAxis(name, [start, end], { ticks, label }, title = null) {
    this.settingRange = true;
    this.axes[name].formatter.doFormat = (values) => values.map(label);
    this.axes[name].ticker.ticks = ticks;
    this.axes[name].axis_label = title;
    this.model[`${name}_range`].setv({ start, end });
    this.settingRange = false;
  }

  // Adds a glyph whose named properties come from columns, and returns its source.
  add(kind, columns, style, name = null) {
    const source = new Models.ColumnDataSource({ name, data: Object.fromEntries(columns.map((key) => [key, []])) });
    const glyph = new Models[kind]({ ...Object.fromEntries(columns.map((key) => [key, field(key)])), ...style });
    this.model.add_renderers(new Models.GlyphRenderer({ data_source: source, glyph }));
    return source;
  }

  rule(dimension, location, color) {
    this.model.add_layout(new Models.Span({ dimension, location, line_color: cssColor(color), line_dash: [2, 3] }));
  }

  shade(left, right, color, alpha) {
    const style = { fill_color: cssColor(color), fill_alpha: alpha, line_color: null, level: "underlay" };
    this.model.add_layout(new Models.BoxAnnotation({ left, right, ...style }));
  }

  async mount(host) {
    this.node = element("div", "canvas");
    host.prepend(this.node);
    this.document = new (Bokeh.require("document").Document)();
    this.document.add_root(this.model);
    this.views = await Bokeh.embed.add_document_standalone(this.document, this.node);
    this.frame = this.views.get_one(this.model).frame;
  }

  remove() {
    this.views.clear();
    this.node.remove();
    Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1);
  }
}
