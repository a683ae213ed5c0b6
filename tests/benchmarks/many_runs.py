"""make-report on a sweep of 1,000 runs, and how quickly its table answers."""

import numpy as np
from playwright.sync_api import sync_playwright

from collectors import Run

from ..browser.reader import Reader, launch
from .measure import in_turn, report_against_parsing

# From the event to the end of the frame that shows its result.
_ANSWER = """async (kind) => {
  const start = performance.now();
  const filter = document.querySelector("[name=filter]");
  if (kind === "sort") document.querySelectorAll(".board th button")[6].click();
  else {
    filter.value = filter.value ? "" : "relu";
    filter.dispatchEvent(new Event("input"));
  }
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const took = performance.now() - start;
  await new Promise((done) => setTimeout(done, 500));
  return took;
}"""


def generate(folder):
    random = np.random.default_rng(0)
    for index in range(1000):
        lr, width = 10 ** random.uniform(-5, -1), int(random.choice([32, 64, 128, 256]))
        params = {"lr": lr, "width": width, "dropout": random.uniform(0, 0.5), "act": ["relu", "gelu"][index % 2]}
        trend = np.exp(-np.arange(1000) / 200) + abs(np.log10(lr) + 3) / 10 + 8 / width
        with Run(folder / f"trial-{index:04}", params, system=False) as run:
            for a, b, c, d, e in (trend[:, None] + random.gamma(2, 0.01, (1000, 5))).tolist():
                run.log({"loss": a, "val_loss": b, "accuracy": c, "val_accuracy": d, "grad_norm": e})


def measure(scratch, results):
    generate(scratch)
    seconds, parsing, peak = report_against_parsing(scratch)
    results.ratio("1,000 runs, against parsing only", seconds, parsing, 4)
    results.size("its peak memory", peak, 1500)
    results.size("its report", (scratch / "report.html").stat().st_size, 10)
    with sync_playwright() as playwright:
        page = Reader(launch(playwright), scratch / "report.html").page
        for kind in ("sort", "filter"):
            (took,) = in_turn(lambda kind=kind: page.evaluate(_ANSWER, kind), rounds=6)
            results.add(f"its table's answer to a {kind}", f"{took:.0f} ms", "at most 200 ms", took <= 200)
