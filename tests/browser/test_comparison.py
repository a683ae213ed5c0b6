from ..reporting.runs import record, sweep


def listed(reader):
    return reader.page.locator(".board tbody tr:visible a").all_text_contents()


def drawn(reader):
    return reader.page.locator("#overlay .legend li").all_text_contents()


def test_sort_filter_select_and_reload(read, folder):
    reader = read(sweep(folder))
    page = reader.page
    page.click(".board th >> text=lr")
    assert listed(reader) == ["slow", "fair", "good", "crashed", "lucky", "garbled"]
    page.click(".board th >> text=lr")
    assert listed(reader) == ["lucky", "crashed", "good", "fair", "slow", "garbled"]
    page.select_option("[name=status]", "failed")
    assert listed(reader) == ["crashed"] and "bad shape" in reader.text(".board")
    page.select_option("[name=status]", "")
    page.fill("[name=filter]", "relu lr<0.05")
    page.uncheck("[aria-label='Draw slow']")
    reader.settle()
    for _ in range(2):
        assert (listed(reader), drawn(reader)) == (["fair", "slow"], ["fair: lr=0.001, act=relu"])
        assert page.locator(".parallel polyline:not(.filtered-out)").count() == 2
        reader.reload()
    page.check(".board thead input")
    reader.settle()
    assert len(drawn(reader)) == 2
    page.uncheck(".board thead input")
    reader.settle()
    assert "Tick runs" in reader.text("#overlay")


def test_a_diverged_run_does_not_flatten_the_others(read, folder):
    reader = read(sweep(folder))
    assert "lucky: lr=1, act=relu (diverged)" in drawn(reader)
    assert reader.plot("#overlay")["y"][1] < 4
    assert ["good", "good: lr=0.01, act=$$gelu$$ <b>", "val_loss", "0", "1", "1"] in reader.download("#overlay")
    assert "lr log scale" in reader.text("#parameters") and "$$gelu$$ <b>" in reader.text("#parameters")


def test_a_row_leads_to_its_runs_summary_with_or_without_scripts(read, folder):
    sweep(folder)
    for scripts in (True, False):
        reader = read(folder, scripts=scripts, width=400)
        assert "Traceback" not in reader.text() and "mlp" not in reader.text()
        reader.page.click(".board >> text=crashed")
        assert "ValueError: bad shape" in reader.text(".run-summary:visible")
        assert not scripts or not reader.scrolls_sideways()


def test_a_long_table_grows_as_it_is_scrolled_and_sorts_whole(read, folder):
    for index in range(130):
        record(folder / f"run-{index}", [index])
    reader = read(folder)
    reader.page.evaluate("() => document.querySelector('.board').scrollTo(0, 1e6)")
    reader.settle()
    assert listed(reader) == [f"run-{index}" for index in range(130)]
    for _ in range(2):
        reader.page.click(".board th >> text=Best")
    assert listed(reader)[0] == "run-129"
