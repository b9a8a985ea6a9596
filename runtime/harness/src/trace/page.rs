//! The timeline as one HTML file that needs nothing else.
//!
//! All that the user wrote travels in one block of JSON, and the scripts only ever draw it or set
//! it as text. Long lists are columns of numbers, which a browser parses fastest.

use std::fmt::Display;
use std::io::{self, Write};

use super::timeline::{Message, Step, Timeline};
use crate::json::for_script;

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPTS: [&str; 4] = [
    include_str!("page/model.js"),
    include_str!("page/chart.js"),
    include_str!("page/log.js"),
    include_str!("page/controls.js"),
];

pub(super) fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{FRAME}<style>\n{STYLE}</style>")?;
    write!(out, r#"<script id="data" type="application/json">{{"#)?;
    lists(timeline, out)?;
    if let Some(failure) = &timeline.failure {
        let (time, report) = (failure.time, for_script(&failure.report));
        let lane = failure.lane.map_or(-1, |lane| lane as i64);
        writeln!(out, r#""failure":{{"time":{time},"lane":{lane},"report":{report}}},"#)?;
    }
    writeln!(out, r#""title":{},"end":{}}}</script>"#, for_script(&timeline.title), timeline.end)?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>", SCRIPTS.join("\n"))
}

fn lists(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let Timeline { caveats, lanes, steps, messages, bands, lines, labels, .. } = timeline;
    column(out, "caveats", caveats, |caveat| for_script(caveat))?;
    column(out, "labels", labels, |label| for_script(label))?;
    column(out, "lane.name", lanes, |lane| for_script(&lane.name))?;
    column(out, "lane.cores", lanes, |lane| lane.cores)?;

    column(out, "step.start", steps, differences(|step: &Step| step.start))?;
    column(out, "step.number", steps, differences(|step: &Step| step.number))?;
    column(out, "step.length", steps, |step| step.end - step.start)?;
    column(out, "step.lane", steps, |step| step.lane)?;
    column(out, "step.row", steps, |step| step.row)?;
    column(out, "step.task", steps, |step| step.task)?;
    column(out, "step.label", steps, |step| step.label)?;

    column(out, "message.start", messages, differences(|message: &Message| message.sent))?;
    column(out, "message.length", messages, |message| message.arrival - message.sent)?;
    column(out, "message.from", messages, |message| message.from)?;
    column(out, "message.to", messages, |message| message.to)?;
    column(out, "message.label", messages, |message| message.label)?;
    column(out, "message.lost", messages, |message| u8::from(message.is_lost))?;

    column(out, "band.start", bands, |band| band.start)?;
    column(out, "band.end", bands, |band| band.end)?;
    column(out, "band.lane", bands, |band| band.lane)?;
    column(out, "band.kind", bands, |band| for_script(&band.kind))?;
    column(out, "band.text", bands, |band| for_script(&band.text))?;

    column(out, "line.time", lines, |line| line.time)?;
    column(out, "line.lane", lines, |line| line.lane)?;
    column(out, "line.source", lines, |line| line.source as u8)?;
    column(out, "line.text", lines, |line| for_script(&line.text))
}

fn column<'a, T, V: Display>(
    out: &mut dyn Write,
    name: &str,
    items: &'a [T],
    mut value: impl FnMut(&'a T) -> V,
) -> io::Result<()> {
    write!(out, "\"{name}\":[")?;
    let mut separator = "";
    for item in items {
        write!(out, "{separator}{}", value(item))?;
        separator = ",";
    }
    writeln!(out, "],")
}

/// Each value less the one before, which is far shorter.
fn differences<T>(value: fn(&T) -> u64) -> impl FnMut(&T) -> i128 {
    let mut previous = 0;
    move |item| i128::from(value(item)) - std::mem::replace(&mut previous, value(item).into())
}
