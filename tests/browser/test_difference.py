"""The difference between two runs, as a reader sees it."""

from ..reporting.runs import record


def test_the_chart_shows_both_curves_and_where_they_part(read, folder):
    falling = [2 - step / 20 for step in range(30)]
    record(folder / "old", falling, {"lr": 0.1})
    record(folder / "new", falling[:12] + [1.5] * 18, {"lr": 0.2})
    reader = read(folder, width=390)
    assert "lr (0.1 to 0.2) changed" in reader.text("#difference") and "part at step 12" in reader.text("#difference")
    assert [reader.line(name, "#parting")["y"][-1] for name in ("old", "new")] == [falling[-1], 1.5]
    assert reader.plot("#parting")["shades"] == 1 and not reader.scrolls_sideways()
