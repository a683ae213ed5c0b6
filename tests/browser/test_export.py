"""Figures as files and tables on the clipboard, from a page that was opened as a file."""

import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from collectors import Run
from collectors.media import Table
from reporting.html.run import run_page

from ..reporting.runs import record, sweep
from ..reporting.stores import Job, write
from .test_layers import MARKUP, small_job
from .test_lines import sampled

SAMPLES = Path(__file__).parents[2] / "sample_runs"
SVG = "{http://www.w3.org/2000/svg}"
TRAIN, VAL = "#0072b2", "#e08600"  # of the light theme
DARK_COLORS = re.compile(r"#14171b|#e4e7eb|#9aa4b0|#56b4e9|rgb\(228, 231, 235\)|rgb\(154, 164, 176\)")


def choose(reader, button, choice):
    reader.page.locator(button).first.click()
    reader.page.get_by_role("menuitem", name=choice).click()


def saved(reader, button, kind="SVG"):
    with reader.page.expect_download() as download:
        choose(reader, button, kind)
    assert download.value.suggested_filename.endswith(f".{kind.lower()}")
    return Path(download.value.path()).read_bytes()


def picture(reader, button):
    """The saved SVG, which must be light and must need nothing from the page."""
    text = saved(reader, button).decode()
    assert not DARK_COLORS.search(text) and not re.search(
        r"var\(|color\(|NaN[ ,L\"]|undefined", text.replace(">NaN", "")
    )
    svg = ElementTree.fromstring(text)
    assert not {node.tag.removeprefix(SVG) for node in svg.iter()} & {"image", "foreignObject", "script", "style"}
    assert svg.find(f"{SVG}rect").get("fill") == "#ffffff"
    return svg


def words(svg):
    return [node.text for node in svg.iter(f"{SVG}text")]


def points(svg, color):
    """Those of the longest line of this colour."""
    outline = max((node.get("d") for node in svg.iter(f"{SVG}path") if node.get("stroke") == color), key=len)
    return np.array(re.findall(r"[ML](-?[\d.]+),(-?[\d.]+)", outline), float)


def copied(reader, section, kind):
    reader.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    choose(reader, f"{section} [aria-label='Copy this table']", kind)
    reader.page.wait_for_selector("[data-word=Copied]")
    return reader.page.evaluate("() => navigator.clipboard.readText()")


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_a_line_chart_is_light_from_a_dark_window(read, folder):
    losses = [{"loss": 9 - step / 10 + 3 * (step == 20), "val_loss": 10 - step / 10} for step in range(41)]
    reader = read(write(folder, Job("a", 0, losses)), color_scheme="dark")
    svg = picture(reader, "#curve-0 .menu-button")
    assert {"loss", "val_loss", "step", "40"} <= set(words(svg))
    line = points(svg, TRAIN)
    assert len(line) == len(points(svg, VAL)) == 41 and line[:, 1].argmin() == 20
    pixels = np.asarray(Image.open(io.BytesIO(saved(reader, "#curve-0 .menu-button", "PNG"))).convert("RGBA"))
    assert pixels.shape[:2] == (3 * int(svg.get("height")), 3 * int(svg.get("width"))) and pixels[0, 0].min() == 255
    assert (pixels[..., :3] == (0x00, 0x72, 0xB2)).all(axis=2).sum() > 1000
    assert reader.page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 27)"


def test_the_explorer_saves_its_zoom_and_any_name(read, folder):
    name = "</svg><script>&$x$\uffff"
    reader = read(write(folder, Job("a", 0, [{name: step} for step in range(100)])))
    reader.pick(name)
    reader.drag("#explorer", 0.5, 0.7)
    texts = words(picture(reader, "#explorer .menu-button"))
    assert texts.count(name.replace("\uffff", "\ufffd")) == 2 and "55" in texts and "20" not in texts


def test_every_figure_of_a_run_saves(read):
    reader = read(SAMPLES / "ddp", color_scheme="dark")
    count = reader.page.locator("[aria-label='Save this figure']:visible").count()
    pictures = [picture(reader, f"[aria-label='Save this figure']:visible >> nth={n}") for n in range(count)]
    by_title = {svg.find(f"{SVG}title").text: words(svg) for svg in pictures}
    assert {"rank 0", "rank 1", "on time", "step"} <= set(by_title["Who the others wait for"])
    assert "rank 1" in by_title["Time"] and any(text.startswith("backward") for text in by_title["Time"])
    assert count == reader.page.locator(":is(.chart, .small-chart, .bars, .flame-graph):visible").count()


def test_layer_charts_save_and_can_still_be_read(read, folder):
    reader = read(write(folder, small_job()), color_scheme="dark")
    texts = words(picture(reader, "#layers [data-shows=map] .menu-button"))
    assert {"embed", "head", "exactly 0", "NaN or infinite"} <= set(texts)
    assert f"Weight norm of {MARKUP}" in " ".join(words(picture(reader, "[data-shows=weight_norm] .menu-button")))
    reader.page.mouse.move(*reader.point("#layers [data-shows=map]", 0.4, 0.65))
    assert "head0.1234" in reader.text("#layers [data-shows=map] .tooltip")


def test_the_flame_graph_saves_as_it_is_zoomed(read, tmp_path):
    (tmp_path / "lines.html").write_text(run_page(sampled()).html)
    reader = read(tmp_path / "lines.html", color_scheme="dark")
    assert {"main", "load", "model.py:5", "data"} <= set(words(picture(reader, ".flame-graph .menu-button")))
    reader.page.click(".calls button:has-text('load')")
    texts = words(picture(reader, ".flame-graph .menu-button"))
    assert "convert" in texts and "model.py:5" not in texts


def test_a_comparisons_figures_save_without_the_filtered_runs(read, folder):
    reader = read(sweep(folder), color_scheme="dark")
    texts = words(picture(reader, ".figure .menu-button"))
    assert {"lr", "best val_loss", "the winner"} <= set(texts)
    assert texts.count("diverged") == 2  # on the axis and in the legend
    reader.page.fill("[name=filter]", "lr<0.05")
    reader.settle()
    assert words(picture(reader, ".figure .menu-button")).count("diverged") == 1
    parallel = picture(reader, "#parameters > .tools-above .menu-button")
    assert {"lr", "act", "val_loss"} <= set(words(parallel))
    assert sum(node.get("d").count("L") == 2 for node in parallel.iter(f"{SVG}path")) == 3
    assert "fair: lr=0.001, act=relu" in words(picture(reader, "#overlay .menu-button"))


def test_the_keyboard_saves_from_a_charts_one_tab_stop(read, folder):
    page = read(record(folder, [3, 2, 1])).page
    assert page.locator("#curve-0 .menu-button").get_attribute("tabindex") == "-1"
    page.press("#curve-0 .plot", "s")
    page.keyboard.press("Escape")
    assert page.locator(".menu").count() == 0 and page.locator("#curve-0 .plot:focus").count() == 1
    with page.expect_download() as download:
        for key in ("s", "ArrowDown", "Enter"):
            page.keyboard.press(key)
    assert download.value.suggested_filename.endswith("loss.png")


def test_a_finger_saves(read, folder):
    page = read(record(folder, [3, 2, 1]), width=400, has_touch=True, is_mobile=True).page
    assert page.locator("#curve-0 .menu-button").evaluate("(node) => getComputedStyle(node).opacity") == "1"
    page.tap("#curve-0 .menu-button")
    with page.expect_download():
        page.get_by_role("menuitem", name="SVG").tap()


def test_users_text_is_escaped_for_each_format(read, folder):
    params = {"[a]_b": "50% & $x^2$ \\input{y} #1 ~ --z", "=cmd": 'a|b,"c"\n<i>*d*', "low": -0.5, "size": "1,024"}
    Run(folder, params, system=False).close()
    reader = read(folder)
    table = rows(copied(reader, ".params", "CSV"))
    assert table[:4] == [["[a]_b", params["[a]_b"]], ["'=cmd", params["=cmd"]], ["low", "-0.5"], ["size", "1,024"]]
    markdown = copied(reader, ".params", "Markdown").splitlines()
    assert markdown[1:4] == [
        "| --- | --- |",
        r"| \[a\]\_b | 50% \& \$x^2\$ \\input{y} #1 \~ --z |",
        r'| =cmd | a\|b,"c"<br>\<i\>\*d\* |',
    ]
    latex = copied(reader, ".params", "LaTeX").splitlines()
    assert (latex[0], latex[-1]) == (r"\begin{tabular}{ll}", r"\end{tabular}")
    assert latex[2:4] == [
        r"{[}a{]}\_b & 50\% \& \$x\textasciicircum{}2\$ \textbackslash{}input\{y\} \#1 \textasciitilde{} -{}-z \\",
        r'=cmd & a\textbar{}b,"c" \textless{}i\textgreater{}{*}d{*} \\',
    ]


def test_a_leaderboard_is_copied_whole_in_its_order_with_exact_parameters(read, folder):
    for index in range(110):
        write(folder / f"run-{index}", Job("a", 0, [index], {"lr": (index + 1) / 7}))
    reader = read(folder)
    reader.page.fill("[name=filter]", "lr>0.2")
    head, *body = rows(copied(reader, "#leaderboard", "CSV"))
    assert head[:3] == ["#", "Run", "Status"] and [row[1] for row in body] == [f"run-{n}" for n in range(1, 110)]
    assert float(body[0][head.index("lr")]) == 2 / 7


def test_a_runs_summary_offers_its_tables_once_it_is_opened(read, folder):
    reader = read(sweep(folder))
    reader.page.click(".board >> text=fair")
    assert ["val_loss", "1.5"] in [row[:2] for row in rows(copied(reader, ".run-summary:visible", "CSV"))]


def test_a_table_that_comes_later_is_copied_with_its_spans(read, folder):
    reader = read(record(folder, [1]))
    table = """<section id=late><table><thead><tr><th rowspan=2>a<th colspan=2>b</tr><tr><th>c<th>d</thead>
        <tr><td>x<td class=number>12,345<td class=number>−1</table></section>"""
    reader.page.evaluate("(html) => document.querySelector('main').insertAdjacentHTML('beforeend', html)", table)
    assert rows(copied(reader, "#late", "CSV")) == [["a", "b", ""], ["", "c", "d"], ["x", "12345", "-1"]]
    assert copied(reader, "#late", "Markdown") == "| a | b c | d |\n| --- | ---: | ---: |\n| x | 12,345 | −1 |\n"


@pytest.mark.parametrize("has_old_way", [True, False])
def test_without_the_clipboard_api_a_table_is_still_copied_or_else_saved(read, folder, has_old_way):
    reader = read(record(folder, [1], {"lr": 0.1}))
    reader.page.evaluate("() => { navigator.clipboard.writeText = undefined }")
    if has_old_way:
        text = copied(reader, ".params", "CSV")
    else:
        reader.page.evaluate("() => { document.execCommand = () => false }")
        text = saved(reader, ".params .menu-button", "CSV").decode()
    assert rows(text)[0] == ["lr", "0.1"]


def test_a_logged_table_is_copied_with_the_pages_digits(read, folder):
    with Run(folder, system=False) as run:
        run.log({"loss": 1, "scores": Table([["cat", 0.123456789]], ["class", "f1"])})
    assert "cat & 0.1235 \\\\" in copied(read(folder), "#samples", "LaTeX")
