import shutil
from dataclasses import replace
from functools import cache

import empyrical
import numpy as np
import pandas as pd
import pytest
from report_studies import COMPARED, HOSTILE, prices, render, result_of, study

from ensemble.evidence.rivals import Ablation, Rival
from ensemble.evidence.selection import DeflatedSharpe
from ensemble.evidence.trials import Permutation, Tries
from ensemble.report.research_pages import IN_SAMPLE, compare_page, sweep_page

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def tabs():
    """Gives the one tab with a mouse or the one with touch, and its faults. A new tab costs seconds."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)

        @cache
        def tab(touch):
            page = browser.new_page(offline=True, timezone_id="Asia/Tokyo", has_touch=touch, is_mobile=touch)
            faults = []
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
            return page, faults

        yield tab


@pytest.fixture
def visit(tabs, tmp_path_factory):
    """Opens a page, and fails the test on any error, dialog or request for something else."""
    # Under one address, the browser compiles plotly.js only once.
    file = tmp_path_factory.getbasetemp() / "page.html"
    visited = []

    def open_page(html, width=1200, touch=False):
        file.write_bytes(html.encode() if isinstance(html, str) else html)
        page, faults = tabs(touch)
        visited.append(faults)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(file.as_uri())
        assert_drawn(page)
        return page

    yield open_page
    found = [fault for faults in visited for fault in faults]
    for faults in visited:
        faults.clear()
    assert not found


def assert_drawn(page):
    playwright.expect(page.locator(":is(.chart, .timeline, .dated):not(.drawn):visible")).to_have_count(
        0, timeout=60_000
    )
    marks = page.locator(".chart:visible").evaluate_all(
        "charts => charts.map(chart => chart.querySelectorAll('.js-line, .point, .hm image').length)"
    )
    assert marks
    assert all(marks)


def unfold(page):
    page.locator("#blocks summary").first.click()
    assert_drawn(page)


def report(name):
    return render(result_of(name).outcome, f"trade: {HOSTILE}", HOSTILE if name == "hostile" else name)


def assert_only_text(page):
    assert page.locator("main img, main script").count() == 0
    assert page.locator("main :not(.tip) > b, main tspan[style*=bold]").filter(has_text="%{x}").count() == 0


def chart(page, title):
    return page.locator(f".chart[aria-label='{title}']:visible")


def drawn(page, title, name):
    """The first trace of that name, as plotly has it."""
    x, y = chart(page, title).evaluate(
        "(chart, name) => { const t = chart.data.find(t => t.name === name); return [t.x, [...t.y]]; }", name
    )
    return pd.Series(y, pd.to_datetime(x), dtype=float)


def table_after(page, heading):
    rows = page.locator(f"h3:text-matches('^{heading}') ~ .scroll").first.locator("tr")
    headings, *cells = rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")
    return pd.DataFrame(cells, columns=headings).set_index("")


def saved(name, folder):
    result_of(name).save(folder)
    signals, returns = (
        pd.read_csv(folder / f"{n}.csv", dtype={"market": str}) for n in ("signals", "returns")
    )
    dated = (table.set_index(pd.to_datetime(table["date"])) for table in (signals, returns))
    return (folder / "report.html").read_text(encoding="utf-8"), *dated


@pytest.mark.parametrize(("name", "charts"), [("one bar", 1), ("hourly", 9), ("rule", 6)])
def test_every_chart_of_an_odd_study_is_drawn(visit, name, charts):
    page = visit(report(name))
    if page.locator("#blocks").count():
        unfold(page)
    assert page.locator(".chart.drawn").count() >= charts


def test_what_is_drawn_is_what_the_files_say_and_all_charts_zoom_together(visit, tmp_path):
    html, signals, returns = saved("plain", tmp_path / "out")
    page = visit(html)
    np.testing.assert_allclose(drawn(page, "Price and trades", "Score"), signals["score"], atol=0.00501)
    assert list(drawn(page, "Price and trades", "Holding")) == list(signals["holding"])
    np.testing.assert_allclose(
        drawn(page, "Equity and drawdown", "Net"), (1 + returns["net"]).cumprod(), 1e-6
    )

    equity = chart(page, "Equity and drawdown")
    equity.scroll_into_view_if_needed()
    box = equity.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 150, steps=3)
    page.mouse.up()
    ranges = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
    dates, (low, high) = chart(page, "Price and trades").evaluate(ranges)
    assert dates == equity.evaluate(ranges)[0] == chart(page, "Blocks over time").evaluate(ranges)[0]
    seen = prices(1)["close"][dates[0] : dates[1]]
    assert 30 < len(seen) < 90
    assert low < seen.min() < seen.max() < high < low + 1.5 * np.ptp(seen)
    assert page.locator(".timeline canvas").first.evaluate("canvas => canvas.width") in (2, 3)
    page.get_by_role("button", name="All", exact=True).click()
    assert chart(page, "Price and trades").evaluate(ranges)[0] == list(signals["date"].iloc[[0, -1]])


def test_a_portfolios_page_agrees_with_its_files_and_fits_on_a4(visit, tmp_path):
    html, signals, returns = saved("pool", tmp_path / "out")
    page = visit(html)
    book = result_of("pool").outcome.book
    holdings = signals.groupby("market")["holding"]
    orders = table_after(page, "Holdings and next orders")
    assert orders["Holding"].str.replace(",", "").astype(float).to_dict() == holdings.last().to_dict()
    assert (
        orders["Score"].to_dict()
        == signals.groupby("market")["score"].last().map("{:+z.2f}".format).to_dict()
    )
    for heading in ("By market", "By asset class"):
        table = table_after(page, heading).map(lambda cell: float(cell.rstrip("%")) / 100)
        assert table["Net a year"].sum() == pytest.approx(
            returns["net"].mean() * book.bars_per_year, abs=5e-4
        )
        assert table["Share of risk"].sum() == pytest.approx(1, abs=0.005)
    page.locator("#today").get_by_role("link", name="7204").click()
    assert_drawn(page)
    own = holdings.get_group("7204")
    assert list(drawn(page, "Price and trades", "Holding").reindex(own.index, method="ffill")) == list(own)

    page.get_by_label("Find by name").fill("mood 7204")
    page.locator("details[open] > div.row").focus()
    decided = pd.read_csv(tmp_path / "out/decisions.csv").query("market == 7204 and name == 'mood'").iloc[-1]
    name, start, status, reason = page.inner_text(".tip").splitlines()
    assert (name, start, reason) == ("mood in 7204", f"Window from {decided['start']}", decided["reason"])
    assert status.startswith(decided["status"])

    # This listener runs after the page's own, so it sees what the printer gets.
    page.evaluate(
        "addEventListener('beforeprint', () => { window.printed = [...document.querySelectorAll("
        "'.chart .main-svg, table, canvas')].map(element => element.getBoundingClientRect().width) })"
    )
    page.pdf(format="A4")
    assert 650 < max(page.evaluate("printed")) <= (210 - 2 * 12) * 96 / 25.4 + 1
    assert chart(page, "Equity and drawdown").evaluate("chart => chart.layout.width") > 1000


def test_every_chart_is_drawn_in_a_narrow_window(visit):
    outcome = replace(
        result_of("plain").outcome,
        tries=Tries(2, (0.1, 0.4, -0.2), DeflatedSharpe(0.6, 0.4, 0.3, 3)),
        permutation=Permutation(0.4, tuple(np.linspace(-1, 1, 19)), "2021-12-03"),
        ablation=Ablation(
            (Rival("study", 0.4, 0.1, 0.2, 0, 0), Rival("bare", 0.1, None, 0.3, 0.3, 0.2)), "a", "b"
        ),
    )
    page = visit(render(outcome, "x" * 300, "corn"), width=400)
    unfold(page)
    assert page.locator(".chart.drawn").count() == len(result_of("plain").figures) - 1 + 2
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert "+0.30 ± 0.20" in page.inner_text("#luck")
    page.get_by_role("button", name="meta_goal").click()
    assert "The final score" in page.inner_text("#blocks")
    page.set_viewport_size({"width": 1200, "height": 900})
    rivals, section = (page.locator(part).last.bounding_box()["width"] for part in ("#luck table", "#luck"))
    assert rivals > 0.9 * section


def test_the_timeline_opens_filters_and_gives_reasons(visit):
    page = visit(report("many"))
    assert page.locator(".timeline canvas").count() < 10
    page.locator("summary .name", has_text="fast").click()
    playwright.expect(page.locator("details[open] > .row:not(summary)")).to_have_count(150)
    page.get_by_label("Find by name").fill("fast 137")
    strip = page.locator(".row", has_text="fast_137").first.locator("canvas")
    strip.scroll_into_view_if_needed()
    page.wait_for_timeout(100)
    strip.hover(position={"x": 2, "y": 5})
    playwright.expect(page.locator(".tip")).to_be_visible()
    name, start, status, reason = page.inner_text(".tip").splitlines()
    assert (name, start, reason) == ("fast_137", "Window from 2020-10-12", "its turn 136 in 0")
    assert status.startswith("inverted, 0.")

    page.mouse.move(0, 0)
    page.get_by_label("Find by name").fill("")
    for key in ("Tab", "ArrowDown", "Home", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text(".tip").splitlines() == [
        "vote",
        "Window from 2020-12-21",
        "used, 100.0% of the vote",
    ]
    for key in ("ArrowDown", "Enter", "+"):
        page.keyboard.press(key)
    playwright.expect(page.locator("details[open] > .row:not(summary)")).to_have_count(150)
    assert page.locator(".timeline canvas").first.evaluate("canvas => canvas.width") == 3


def test_hostile_names_stay_text_in_each_market_of_a_portfolio(visit):
    page = visit(report("hostile"))
    assert page.title().startswith(f"{HOSTILE}: {HOSTILE}, ={HOSTILE}")
    page.locator("#profit").get_by_role("link", name=f"={HOSTILE}").click()
    unfold(page)
    assert page.locator("#blocks select.market").evaluate("menu => menu.selectedIndex") == 1
    page.locator(".row:visible", has_text=f"c{HOSTILE}").first.locator("canvas").click()
    assert page.locator(".tip", has_text=f"{HOSTILE} 0 in").count() == 1
    assert HOSTILE in chart(page, "Profit over time, by market").locator(".legendtext").all_text_contents()
    assert HOSTILE in page.locator("#blocks .annotation:visible").all_text_contents()
    assert_only_text(page)


def test_sweeps_and_comparisons_are_drawn(visit):
    surface = pd.DataFrame([[0.2, np.nan], [-0.4, 0.9]], pd.Index([5, 20], name=HOSTILE), ["a", HOSTILE])
    words = dict.fromkeys(("title", "verdict", "terms"), HOSTILE)
    for shape in (surface, surface[["a"]]):
        page = visit(sweep_page(shape, **words))
        assert IN_SAMPLE in page.inner_text("main")
        assert page.locator(".ytitle, .xtitle").all_text_contents().count(HOSTILE) == 1
        assert_only_text(page)
    assert page.locator(".chart").evaluate("chart => chart.data[0].marker.line.width") == [3, 0]
    returns = result_of("plain").outcome.book.returns.rename(columns={"net": HOSTILE})
    figures = dict.fromkeys([*COMPARED, "deflated_sharpe"], 0.0) | {
        "difference": 0.5,
        "difference_error": 0.1,
    }
    figures |= {"sharpe": [0.5, None], "annual_return": [0.123, 0.0]}
    runs = pd.DataFrame(figures, [HOSTILE, "gross"])
    page = visit(
        compare_page(
            returns[["gross", HOSTILE]], runs, {HOSTILE: [HOSTILE * 9, "seed: 2"]}, True, False, **words
        )
    )
    assert page.locator(".legendtext").all_text_contents() == [HOSTILE, "gross"]
    assert page.locator("tbody tr").first.locator("th, td").all_text_contents()[:3] == [
        HOSTILE,
        "0.50",
        "12.3%",
    ]
    assert page.locator(".changes li").all_text_contents() == [HOSTILE * 9, "seed: 2"]
    assert_only_text(page)


def choose_dates(page, first, last):
    if not page.get_by_label("From", exact=True).is_visible():
        page.get_by_text("Dates", exact=True).click()
    page.get_by_label("From", exact=True).fill(first)
    page.get_by_label("To", exact=True).fill(last)


def test_tables_follow_the_dates_and_curves_start_again(visit):
    """With more bars than a table has periods, so that months are joined."""
    markets = {"corn": prices(1, 1800), "oats": prices(2, 1800)}
    rule = {"meta_goal": {"components": ["mood", "change_5"]}, "knowledge": None, "collaboration": None}
    result = study(markets=markets, trade=list(markets), **rule).run(jobs=1)
    page, year = visit(render(result.outcome, "", "")), result.summary["bars_per_year"]
    whole = table_after(page, "Performance")

    page.get_by_role("button", name="5 years").click()
    for first, last in (
        (result.returns["date"].max() - pd.DateOffset(years=5, days=-1), None),
        ("2022-03-01", "2024-10-31"),
    ):
        if last:
            choose_dates(page, first, last)
        net, own = result.returns["net"][first:last], result.returns_by_market[first:last]
        assert f"{net.index[0]:%F} to {net.index[-1]:%F}" in page.inner_text("#returns")
        assert table_after(page, "Performance")["Net"].to_dict() == {
            "Sharpe ratio": f"{empyrical.sharpe_ratio(net, annualization=year):z.2f}",
            "Annual return": f"{empyrical.annual_return(net, annualization=year):z.1%}",
            "Volatility": f"{empyrical.annual_volatility(net, annualization=year):.1%}",
            "Worst drawdown": f"{-empyrical.max_drawdown(net):.1%}",
            "Total return": f"{empyrical.cum_returns_final(net):z.1%}",
            "Sortino ratio": f"{empyrical.sortino_ratio(net, annualization=year):z.2f}",
        }
        by_market = table_after(page, "By market")
        assert list(by_market.index) == list(own.mean().sort_values(ascending=False).index)
        assert by_market.loc["oats", "Share of risk"] == f"{own['oats'].cov(net) / net.var():.1%}"
        assert table_after(page, "Expert families").iloc[-1, -1] == f"{net.mean() * year:+.2%}"
        exits = result.trades["exit_date"].between(net.index[0], net.index[-1]).sum()
        assert (
            page.locator("tr", has=page.get_by_text("Trades", exact=True)).inner_text().split()[-1]
            == f"{exits:,}"
        )
        np.testing.assert_allclose(
            drawn(page, "Equity and drawdown", "Net")[first:last], (1 + net).cumprod(), 1e-5
        )
        profit = drawn(page, "Profit over time, by market", "corn")[first:last]
        np.testing.assert_allclose(profit, own["corn"].cumsum(), atol=1e-5)
        depth = chart(page, "Equity and drawdown").evaluate("chart => [...chart.data.at(-1).y]")
        assert pd.Series(depth, result.returns.index)[first:last].min() == pytest.approx(
            empyrical.max_drawdown(net), 1e-4
        )

    page.get_by_role("button", name="All", exact=True).click()
    assert table_after(page, "Performance").equals(whole)


def test_a_phone_scrolls_on_a_swipe_reads_on_a_tap_and_cuts_no_table(visit):
    result = result_of("pool")
    page = visit(render(result.outcome, "", ""), width=400, touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert not page.locator(".modebar").count()
    assert page.locator(".scroll:visible").evaluate_all(
        "all => all.every(box => box.scrollWidth <= box.clientWidth + 1)"
    )
    assert page.locator("#today .cards td[data-heading=Holding]:visible").count() == 6

    menu = page.locator("#market select")
    menu.evaluate("menu => menu.scrollIntoView({block: 'center'})")
    place = menu.bounding_box()
    menu.select_option("7203")
    assert_drawn(page)
    assert menu.bounding_box() == place
    price = chart(page, "Price and trades")
    assert price.bounding_box()["y"] < 900
    page.get_by_role("button", name="3 months").tap()
    assert menu.bounding_box()["y"] == pytest.approx(place["y"], abs=2)

    price.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    top, dates = page.evaluate("scrollY"), price.evaluate("chart => chart.layout.xaxis.range")
    device = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
        finger = {"x": 200 + 4 * step, "y": 450 - 15 * step}
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    page.wait_for_timeout(200)  # A finger that rests before it lifts starts no glide.
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("top => scrollY > top + 50", arg=top)
    assert price.evaluate("chart => chart.layout.xaxis.range") == dates

    held = result.signals.query("market == '7203'").set_index("date")["holding"]
    day = held.index[(held.diff() == 0) & (held != 0)][20]
    choose_dates(page, f"{day - pd.Timedelta(days=5):%F}", f"{day + pd.Timedelta(days=5):%F}")
    x = price.evaluate(
        "(chart, day) => chart._fullLayout.xaxis.d2p(day) + chart._fullLayout.xaxis._offset", f"{day:%F}"
    )
    price.tap(position={"x": x, "y": 150})
    label = price.locator(".hoverlayer .legend")
    playwright.expect(label).to_contain_text(f"Holding : {held[day]:,.0f}".replace("-", "\N{MINUS SIGN}"))
    assert f"{day:%F}" in label.text_content()


def test_a_panel_with_nothing_in_it_says_so(visit):
    notes = chart(visit(report("flat")), "Price and trades").locator(".annotation-text")
    assert notes.all_text_contents().count("None") == 2
