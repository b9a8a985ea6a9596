//! The timeline as one HTML file that needs nothing else.
//!
//! All that the user wrote travels in one block of JSON, and the scripts only ever draw it or set
//! it as text. Long lists are columns of numbers, which a browser parses fastest.

use std::collections::BTreeMap;
use std::io::{self, Write};

use miniserde::{Serialize, json};

use super::timeline::{Message, Step, Timeline};

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPTS: [&str; 5] = [
    include_str!("page/model.js"),
    include_str!("page/chart.js"),
    include_str!("page/log.js"),
    include_str!("page/address.js"),
    include_str!("page/controls.js"),
];

type Data<'a> = BTreeMap<&'a str, Box<dyn Serialize + 'a>>;

#[derive(Serialize)]
struct Failure {
    time: u64,
    lane: i64,
    report: String,
}

pub(super) fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    // So that no text can end the script that holds it.
    let data = json::to_string(&data(timeline)).replace('<', "\\u003c");
    writeln!(out, "{FRAME}<style>\n{STYLE}</style>")?;
    writeln!(out, r#"<script id="data" type="application/json">{data}</script>"#)?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>", SCRIPTS.join("\n"))
}

fn data(timeline: &Timeline) -> Data<'_> {
    let Timeline { title, end, failure, caveats, lanes, steps, messages, bands, lines, labels } =
        timeline;
    let failure = failure.as_ref().map(|failure| {
        let lane = failure.lane.map_or(-1, |lane| lane as i64);
        Failure { time: failure.time, lane, report: failure.report.clone() }
    });
    Data::from([
        ("title", Box::new(title) as _),
        ("end", Box::new(end) as _),
        ("failure", Box::new(failure) as _),
        ("caveats", Box::new(caveats) as _),
        ("labels", Box::new(labels) as _),
        ("lane.name", column(lanes, |lane| &lane.name)),
        ("lane.cores", column(lanes, |lane| lane.cores)),
        ("step.start", column(steps, differences(|step: &Step| step.start))),
        ("step.number", column(steps, differences(|step: &Step| step.number))),
        ("step.length", column(steps, |step| step.end - step.start)),
        ("step.lane", column(steps, |step| step.lane)),
        ("step.row", column(steps, |step| step.row)),
        ("step.task", column(steps, |step| step.task)),
        ("step.label", column(steps, |step| step.label)),
        ("message.start", column(messages, differences(|message: &Message| message.sent))),
        ("message.length", column(messages, |message| message.arrival - message.sent)),
        ("message.from", column(messages, |message| message.from)),
        ("message.to", column(messages, |message| message.to)),
        ("message.label", column(messages, |message| message.label)),
        ("message.lost", column(messages, |message| u8::from(message.is_lost))),
        ("band.start", column(bands, |band| band.start)),
        ("band.end", column(bands, |band| band.end)),
        ("band.lane", column(bands, |band| band.lane)),
        ("band.hosts", column(bands, |band| band.hosts.to_vec())),
        ("band.kind", column(bands, |band| &band.kind)),
        ("band.text", column(bands, |band| &band.text)),
        ("line.time", column(lines, |line| line.time)),
        ("line.lane", column(lines, |line| line.lane)),
        ("line.source", column(lines, |line| line.source as u8)),
        ("line.text", column(lines, |line| &line.text)),
    ])
}

fn column<'a, T, V: Serialize + 'a>(
    items: &'a [T],
    value: impl FnMut(&'a T) -> V,
) -> Box<dyn Serialize + 'a> {
    Box::new(items.iter().map(value).collect::<Vec<_>>())
}

/// Each value less the one before, which is far shorter.
fn differences<T>(value: fn(&T) -> u64) -> impl FnMut(&T) -> i64 {
    let mut previous = 0;
    move |item| value(item).wrapping_sub(std::mem::replace(&mut previous, value(item))) as i64
}
