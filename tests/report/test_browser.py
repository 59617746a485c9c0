import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_studies import COMPARED, HOSTILE, prices, render, result_of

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
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and fails the test on any error, dialog or request for something else."""
    context, faults, file = (
        browser.new_context(offline=True, timezone_id="Asia/Tokyo"),
        [],
        tmp_path / "page.html",
    )

    def open_page(html, width=1200):
        file.write_bytes(html.encode() if isinstance(html, str) else html)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url != file.as_uri() and faults.append(request.url))
        page.goto(file.as_uri())
        assert_drawn(page)
        return page

    yield open_page
    context.close()
    assert not faults


def assert_drawn(page):
    playwright.expect(page.locator(":is(.chart, .timeline):not(.drawn):visible")).to_have_count(
        0, timeout=60_000
    )
    marks = page.locator(".chart:visible").evaluate_all(
        "charts => charts.map(chart => chart.querySelectorAll('.js-line, .point, .hm image').length)"
    )
    assert marks
    assert all(marks)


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
    rows = page.locator(f"h3:has-text('{heading}') ~ .scroll").first.locator("tr")
    headings, *cells = rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")
    return pd.DataFrame(cells, columns=headings).set_index("")


def saved(name, folder):
    result_of(name).save(folder)
    signals, returns = (
        pd.read_csv(folder / f"{n}.csv", dtype={"market": str}) for n in ("signals", "returns")
    )
    dated = (table.set_index(pd.to_datetime(table["date"])) for table in (signals, returns))
    return (folder / "report.html").read_text(encoding="utf-8"), *dated


@pytest.mark.parametrize(("name", "charts"), [("flat", 1), ("one bar", 1), ("hourly", 9), ("rule", 7)])
def test_every_chart_of_an_odd_study_is_drawn(visit, name, charts):
    assert visit(report(name)).locator(".chart.drawn").count() >= charts


def test_what_is_drawn_is_what_the_files_say_and_all_charts_zoom_together(visit, tmp_path):
    html, signals, returns = saved("plain", tmp_path / "out")
    page = visit(html)
    position = drawn(page, "Price and trades", "Position").reindex(signals.index, method="ffill")
    np.testing.assert_allclose(position, signals["position"], rtol=1e-6)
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
    page.select_option("#market", "7204")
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
    assert page.locator(".chart.drawn").count() == len(result_of("plain").figures) - 1 + 2
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert "+0.30 ± 0.20" in page.inner_text("#luck")
    page.get_by_role("button", name="meta_goal").click()
    assert "The final score" in page.inner_text("#blocks")


def test_the_rivals_have_the_whole_width_of_the_page(visit):
    ablation = Ablation((Rival("study", 0.4, 0.1, 0.2, 0, 0),), "a", "b")
    page = visit(render(replace(result_of("plain").outcome, ablation=ablation), "", "corn"))
    table, section = (page.locator(part).last.bounding_box()["width"] for part in ("#luck table", "#luck"))
    assert table > 0.9 * section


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
    assert page.title() == HOSTILE
    page.select_option("#market", index=1)
    playwright.expect(page.locator("#blocks [data-market] h2:visible").first).to_have_text(
        f"Blocks ={HOSTILE}"
    )
    assert_drawn(page)
    page.locator(".row:visible", has_text=f"c{HOSTILE}").first.locator("canvas").click()
    assert page.locator(".tip", has_text=f"{HOSTILE} 0 in").count() == 1
    bars = chart(page, "Profit by market")
    bars.evaluate("chart => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 0}])")
    assert HOSTILE in bars.locator(".hovertext").text_content()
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
    figures = dict.fromkeys([*COMPARED, "deflated_sharpe"], 0.0) | {"changes": [HOSTILE * 9, ""]}
    figures |= {"sharpe": [0.5, None], "annual_return": [0.123, 0.0]}
    runs = pd.DataFrame(figures, [HOSTILE, "gross"])
    page = visit(compare_page(returns[["gross", HOSTILE]], runs, True, False, **words))
    assert page.locator(".legendtext").all_text_contents() == [HOSTILE, "gross"]
    assert page.locator("tbody tr").first.locator("th, td").all_text_contents()[:3] == [
        HOSTILE,
        "0.50",
        "12.3%",
    ]
    assert page.inner_text("h3:has-text('differs from gross') + dl dd") == HOSTILE * 9
    assert_only_text(page)
