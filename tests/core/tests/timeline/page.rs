//! The page, used as a person would use it. It needs `chromium`, and says so if that is missing.

use crate::Traces;
use crate::browser::{BLANK, Browser};

const ECHO_ROW: &str =
    "[...$('log-rows').children].find((it) => it.textContent.includes('echoing'))";
const STATE: &str = "[Math.round(view.from), Math.round(view.span), $('filter').value, \
    $('hosts').value, $('show-steps').checked, chart.shown.entries.length, view.chosen?.text]";

#[test]
fn the_page_works_in_a_browser() {
    let traces = Traces::of("rich", 101);
    let Some(mut browser) = Browser::start(&traces.0.path("profile")) else {
        return sim_tests::skipped("there is no `chromium`");
    };
    let url = format!("file://{}", traces.folder().join(&traces.names()[0]).display());
    let uses = [whole_texts, filters, arrows, pointing, the_log, addresses, a_long_drag];
    for use_it in uses {
        browser.open(&url);
        use_it(&mut browser);
        browser.open(BLANK);
    }
}

fn whole_texts(page: &mut Browser) {
    page.holds("$('report').scrollHeight <= $('report').clientHeight");
    page.holds("chart.gutter > hosts.name.at(-1).length * 6");
    page.holds("[...$('log-rows').children].every((it) => it.children[1].scrollWidth <= it.children[1].clientWidth)");
    assert_eq!(page.eval("formatPlace('axum/src/serve/mod.rs:389:5')"), "axum/serve:389");
    page.holds("bands.filter((it) => it.kind === 'history' && it.start > view.from && it.end < view.to).length === 2");
    page.press("0");
    page.holds("$('status').textContent.startsWith('0.000 s to ' + formatTime(run.end, 1e6))");
}

fn filters(page: &mut Browser) {
    let (uses, texts) = (
        "chart.shown.lanes.filter((it) => it.id).map(useOf)",
        "chart.shown.lanes.flatMap((it) => it.bands.flat().map((band) => band.text))",
    );
    page.press("0");
    let before = page.eval(uses);
    page.fill("filter", "echoing");
    assert_eq!(page.eval(uses), before);
    page.fill("filter", "nothing says this");
    page.holds("$('notice').textContent.includes('Nothing matches')");
    page.fill("filter", " ");
    page.fill("hosts", "nobody");
    page.holds("$('notice').textContent.includes('No host')");
    page.fill("hosts", "app, db");
    page.holds(&format!("{texts}.includes('slow disk') && !$('notice').textContent"));
    page.fill("hosts", "db");
    page.holds(&format!("{texts}.includes('app: partitioned → db') && chart.arrows.length >= 4"));
}

fn arrows(page: &mut Browser) {
    page.press("0");
    page.holds(
        "chart.arrows.filter((it) => messages.lost[it.index]).map((it) => {
            const lane = chart.byId[messages.from[it.index]];
            return it.y + it.dy > lane.top && it.y + it.dy < lane.top + lane.height;
        }).join() === 'true,true'",
    );
}

fn pointing(page: &mut Browser) {
    page.press("0");
    let point = "((it, box) => [box.x + it.x + it.dx / 2, box.y + it.y + it.dy / 2 - chart.top])\
                 (chart.arrows[0], $('lanes').getBoundingClientRect())";
    let point = serde_json::from_value(page.eval(point)).unwrap();
    page.mouse("mouseMoved", point, 0);
    page.holds("!$('tip').hidden && $('tip').textContent.includes('UDP to port 7, 4 B\\nping')");
    page.press("f");
    page.holds("$('tip').hidden || !$('tip').textContent.includes('UDP')");
}

fn the_log(page: &mut Browser) {
    page.press("0");
    page.fill("filter", "echoing");
    page.click(ECHO_ROW, 1);
    page.holds(
        "$('chosen').textContent.includes('echoing') && getComputedStyle($('chosen')).opacity == 1",
    );
    (0..12).for_each(|_| page.press("+"));
    page.holds("view.span < 1e6 && view.chosen.time > view.from && view.chosen.time < view.to");
    page.press("ArrowDown");
    page.holds("view.chosen === chart.shown.entries[1] && view.chosen.time < view.to");
    page.press("Home");
    page.holds("view.chosen === chart.shown.entries[0]");
    page.click(&format!("{ECHO_ROW}.lastChild"), 3);
    page.press("-");
    page.holds("getSelection().toString().includes('echoing 4 bytes')");
}

fn addresses(page: &mut Browser) {
    let opening = page.eval(STATE);
    page.fill("filter", "echoing");
    page.fill("hosts", "db");
    page.click("$('show-steps')", 1);
    page.click(ECHO_ROW, 1);
    page.press("-");
    assert_ne!(page.eval(STATE), opening);
    // However close together they come, the last of a few changes is in the address at once.
    let changes =
        "[1, -1, 1, -1].every((way) => (pan(way / 8), draw(), location.hash === hashOfView()))";
    assert_eq!(page.eval(changes), true);
    let state = page.eval(STATE);
    page.reload();
    assert_eq!(page.eval(STATE), state);

    let link = page.eval("location.href");
    page.open(BLANK);
    page.back();
    assert_eq!(page.eval(STATE), state);
    page.open(BLANK);
    page.open(link.as_str().unwrap());
    assert_eq!(page.eval(STATE), state);
}

/// It makes more changes than a browser lets a page write.
fn a_long_drag(page: &mut Browser) {
    page.press("0");
    page.eval("Array.from({ length: 250 }, () => (zoom(0.99), draw()))");
    page.holds("location.hash === hashOfView()");
}
