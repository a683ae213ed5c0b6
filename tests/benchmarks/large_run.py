"""make-report on one run of ten million values, and how soon its first chart is drawn."""

import numpy as np
from bokeh.embed import file_html
from bokeh.plotting import figure
from playwright.sync_api import sync_playwright

from collectors import Run
from reporting import create_report

from ..browser.reader import launch
from ..helpers import ROOT
from .measure import in_turn, report_against_parsing

# Both pages are timed alike: from navigation to the frame after Bokeh says that a plot is drawn.
_FIRST_CHART = """
window.firstChart = new Promise((done) => {
  const check = () => window.Bokeh?.documents?.some((one) => one.is_idle && one.roots().length)
    ? done(performance.now()) : requestAnimationFrame(check);
  check();
});
"""


def generate(folder, steps):
    random = np.random.default_rng(0)
    with Run(folder) as run:
        for start in range(0, steps, 100_000):
            trend = np.exp(-3 * np.arange(start, start + 100_000) / steps)
            for a, b, c, d, e in (trend[:, None] + random.gamma(2, 0.05, (100_000, 5))).tolist():
                run.log({"loss": a, "val_loss": b, "accuracy": c, "grad_norm": d, "lr": e})


def first_chart(browser, path):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.add_init_script(_FIRST_CHART)
    page.goto(path.as_uri(), wait_until="commit")
    milliseconds = page.evaluate("() => window.firstChart")
    page.context.close()
    return milliseconds / 1000


def first_chart_against_bare_page(scratch, report):
    plot = figure()
    plot.line([0, 1], [0, 1])
    bare = scratch / "bare.html"
    bare.write_text(file_html(plot, "inline"))
    with sync_playwright() as playwright:
        browser = launch(playwright)
        return in_turn(lambda: first_chart(browser, report), lambda: first_chart(browser, bare), rounds=9)


def measure(scratch, results):
    generate(scratch / "large", 2_000_000)
    generate(scratch / "tenth", 200_000)
    seconds, parsing, peak = report_against_parsing(scratch / "large")
    report = scratch / "large" / "report.html"
    results.ratio("10 million values, against parsing only", seconds, parsing, 3)
    results.size("its peak memory", peak, 1000)
    results.size("its report", report.stat().st_size, 3)
    results.ratio("against a tenth of the data", seconds, report_against_parsing(scratch / "tenth")[0], 12)
    results.ratio("first chart, against a bare Bokeh page", *first_chart_against_bare_page(scratch, report), 1.5)
    small = create_report(ROOT / "sample_runs" / "torch", scratch / "small.html")
    results.size("a small run's report", small.stat().st_size, 2)
