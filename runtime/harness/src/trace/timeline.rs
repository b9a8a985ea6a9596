//! A run as it is drawn. Times are in nanoseconds, and every list is in the order of time.

use std::collections::{BTreeMap, VecDeque};

use super::bands::{Band, Bands, Change};
use super::reader::Reader;
use crate::record::{SITE_SLOTS, Tag, Trace};

/// The lane of the kernel's hidden host, which also shows what concerns no one host.
pub(super) const WORLD: usize = 0;

/// Of steps, of messages and of lines, a timeline keeps the latest so many: a browser has limits.
const MAX_KEPT: usize = 2_000_000;

/// A longer line of output is broken.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) title: String,
    pub(super) end: u64,
    pub(super) failure: Option<Failure>,
    /// What is missing, if anything is.
    pub(super) caveats: Vec<String>,
    pub(super) lanes: Vec<Lane>,
    pub(super) steps: Vec<Step>,
    pub(super) messages: Vec<Message>,
    pub(super) bands: Vec<Band>,
    pub(super) lines: Vec<Line>,
    /// The places of steps and the labels of messages, which repeat. A second line is contents.
    pub(super) labels: Vec<String>,
}

pub(super) struct Failure {
    pub(super) time: u64,
    pub(super) lane: Option<usize>,
    pub(super) report: String,
}

pub(super) struct Lane {
    pub(super) name: String,
    pub(super) cores: u64,
}

pub(super) struct Step {
    pub(super) number: u64,
    pub(super) lane: usize,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) task: u64,
    pub(super) label: usize,
    /// Steps that overlap on a host have different rows.
    pub(super) row: usize,
}

pub(super) struct Message {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) sent: u64,
    pub(super) arrival: u64,
    pub(super) label: usize,
    pub(super) is_lost: bool,
}

pub(super) struct Line {
    pub(super) lane: usize,
    pub(super) time: u64,
    pub(super) source: Source,
    pub(super) text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Stdout,
    Stderr,
    Note,
    Alarm,
}

impl Timeline {
    /// `report` says why the run failed, if it did.
    pub(super) fn new(title: String, trace: &Trace, report: Option<String>) -> Self {
        let mut builder = Builder { sites: vec![0; SITE_SLOTS], ..Builder::default() };
        builder.label("(no task)");
        let mut reader = Reader(&trace.bytes);
        while builder.read(&mut reader).is_some() {}
        let mut timeline = Self { title, ..builder.finish(report) };
        if !trace.is_whole {
            timeline.caveats.push("The trace was full before the run ended.".to_owned());
        }
        timeline
    }
}

/// The latest [`MAX_KEPT`] of a sequence.
struct Latest<T> {
    items: VecDeque<T>,
    dropped: usize,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), dropped: 0 }
    }
}

impl<T> Latest<T> {
    fn push(&mut self, item: T) {
        if self.items.len() == MAX_KEPT {
            self.items.pop_front();
            self.dropped += 1;
        }
        self.items.push_back(item);
    }

    fn total(&self) -> usize {
        self.dropped + self.items.len()
    }

    fn finish(self, what: &str, time: fn(&T) -> u64, caveats: &mut Vec<String>) -> Vec<T> {
        if self.dropped > 0 {
            caveats.push(format!("The first {} {what} are left out.", self.dropped));
        }
        let mut items = Vec::from(self.items);
        items.sort_by_key(time);
        items
    }
}

#[derive(Default)]
struct Builder {
    lanes: Vec<Lane>,
    end: u64,
    blamed: Option<(u64, Option<usize>)>,
    labels: BTreeMap<String, usize>,
    texts: Vec<String>,
    /// The label in each slot.
    sites: Vec<usize>,
    steps: Latest<Step>,
    messages: Latest<Message>,
    /// The numbers of the messages under way, by arrival, sender and receiver.
    under_way: BTreeMap<(u64, usize, usize), Vec<usize>>,
    lines: Latest<Line>,
    /// Output that has not come to the end of its line, and when it began.
    unfinished: BTreeMap<(usize, Source), (u64, Vec<u8>)>,
    bands: Bands,
    /// The faults that the seed has drawn and that are not over: time, hosts and text.
    injected: BTreeMap<u64, (u64, Vec<usize>, String)>,
    drawn: Vec<Band>,
}

impl Builder {
    /// Takes in one record.
    fn read(&mut self, reader: &mut Reader) -> Option<()> {
        let (tag, time, hosts) = (reader.tag()?, reader.number()?, self.lanes.len());
        self.end = self.end.max(time);
        match tag {
            Tag::Step => self.step(time, reader)?,
            Tag::Site => {
                let slot = reader.index(SITE_SLOTS)?;
                self.sites[slot] = self.label(&reader.text()?);
            }
            Tag::Host => {
                let (cores, name) = (reader.number()?, reader.text()?);
                let name = if hosts == WORLD { "(world)" } else { &name }.to_owned();
                self.lanes.push(Lane { name, cores });
            }
            Tag::Fault => {
                let (lane, kind, state) = (reader.index(hosts)?, &reader.text()?, &reader.text()?);
                self.bands.change_host(lane, Change { time, kind, state }, &self.lanes);
            }
            Tag::LinkFault => {
                let ends = (reader.hosts(hosts)?, reader.hosts(hosts)?);
                let (kind, state) = (&reader.text()?, &reader.text()?);
                self.bands.change_links(ends, Change { time, kind, state }, &self.lanes);
            }
            Tag::Injected => {
                let (id, lanes) = (reader.number()?, reader.hosts(hosts)??);
                self.injected.insert(id, (time, lanes, reader.text()?.into_owned()));
            }
            Tag::Lifted => self.lift(reader.number()?, time),
            Tag::Note | Tag::Alarm => {
                let source = if matches!(tag, Tag::Note) { Source::Note } else { Source::Alarm };
                let (lane, text) = (reader.index(hosts)?, reader.text()?.into_owned());
                self.lines.push(Line { lane, time, source, text });
            }
            Tag::Call => {
                let (lane, start) = (reader.index(hosts)?, reader.number()?.min(time));
                let (hosts, kind, text) = ([].into(), "history".into(), reader.text()?.into());
                self.drawn.push(Band { lane, hosts, start, end: time, kind, text });
            }
            Tag::Sent => self.sent(time, reader)?,
            Tag::Lost => self.lost(time, reader)?,
            Tag::Output => {
                let lane = reader.index(hosts)?;
                let source = [Source::Stdout, Source::Stderr][reader.index(2)?];
                self.output((lane, source), time, reader.bytes()?);
            }
            Tag::Failed => {
                let (blames_last, name) = (reader.number()? == 1, reader.text()?);
                let named = self.lanes.iter().position(|lane| lane.name == name);
                self.blamed =
                    Some(self.last_act().filter(|_| blames_last).unwrap_or((time, named)));
            }
            Tag::End => {}
        }
        Some(())
    }

    fn label(&mut self, text: &str) -> usize {
        let next = self.labels.len();
        self.labels.get(text).copied().unwrap_or_else(|| {
            self.labels.insert(text.to_owned(), next);
            self.texts.push(text.to_owned());
            next
        })
    }

    fn step(&mut self, start: u64, reader: &mut Reader) -> Option<()> {
        let (end, lane) = (start.checked_add(reader.number()?)?, reader.index(self.lanes.len())?);
        let (task, slot) = (reader.number()?, reader.index(SITE_SLOTS)?);
        let label = if task == 0 { 0 } else { self.sites[slot] };
        let number = self.steps.total() as u64 + 1;
        self.steps.push(Step { number, lane, start, end, task, label, row: 0 });
        self.end = self.end.max(end);
        Some(())
    }

    fn sent(&mut self, sent: u64, reader: &mut Reader) -> Option<()> {
        let (from, to) = (reader.index(self.lanes.len())?, reader.index(self.lanes.len())?);
        let (arrival, label) = (reader.number()?.max(sent), self.label(&reader.text()?));
        while let Some(oldest) = self.under_way.first_entry().filter(|old| old.key().0 < sent) {
            oldest.remove();
        }
        self.under_way.entry((arrival, from, to)).or_default().push(self.messages.total());
        self.messages.push(Message { from, to, sent, arrival, label, is_lost: false });
        Some(())
    }

    fn lost(&mut self, time: u64, reader: &mut Reader) -> Option<()> {
        let (from, to) = (reader.index(self.lanes.len())?, reader.index(self.lanes.len())?);
        let label = self.label(&reader.text()?);
        // The contents may be gone by now.
        let name = |label: usize| self.texts[label].lines().next();
        let Latest { items, dropped } = &mut self.messages;
        let due = self.under_way.get(&(time, from, to)).into_iter().flatten();
        let mut due = due.filter_map(|number| number.checked_sub(*dropped));
        match due.find(|&index| !items[index].is_lost && name(items[index].label) == name(label)) {
            Some(index) => items[index].is_lost = true,
            None => {
                let (sent, arrival) = (time, time);
                self.messages.push(Message { from, to, sent, arrival, label, is_lost: true });
            }
        }
        Some(())
    }

    /// A fault that takes no time is a note on its hosts' lanes.
    fn lift(&mut self, id: u64, end: u64) {
        let Some((start, lanes, text)) = self.injected.remove(&id) else { return };
        let lanes = if lanes.is_empty() { vec![WORLD] } else { lanes };
        if end > start {
            let (hosts, kind) = (lanes.into(), "chaos".into());
            return self.drawn.push(Band { lane: WORLD, hosts, start, end, kind, text });
        }
        for lane in lanes {
            self.lines.push(Line { lane, time: start, source: Source::Note, text: text.clone() });
        }
    }

    fn output(&mut self, stream: (usize, Source), time: u64, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (_, line) = self.unfinished.entry(stream).or_insert((time, Vec::new()));
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || line.len() >= MAX_LINE_BYTES {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, (lane, source): (usize, Source)) {
        if let Some((time, bytes)) = self.unfinished.remove(&(lane, source)) {
            let text = without_colours(String::from_utf8_lossy(&bytes).trim_end());
            if !text.is_empty() {
                self.lines.push(Line { lane, time, source, text });
            }
        }
    }

    /// When and where the run did the last thing that could have failed it.
    fn last_act(&self) -> Option<(u64, Option<usize>)> {
        let step = self.steps.items.back().map(|step| (step.start, step.end, step.lane));
        let alarm = self.lines.items.iter().rfind(|line| line.source == Source::Alarm);
        match alarm.filter(|alarm| step.is_none_or(|(start, ..)| alarm.time >= start)) {
            Some(alarm) => Some((alarm.time, Some(alarm.lane))),
            None => step.map(|(_, end, lane)| (end, Some(lane))),
        }
    }

    fn finish(mut self, report: Option<String>) -> Timeline {
        while let Some((&stream, _)) = self.unfinished.first_key_value() {
            self.end_line(stream);
        }
        while let Some((&id, _)) = self.injected.first_key_value() {
            self.lift(id, self.end);
        }
        let (time, lane) = self.blamed.unwrap_or((self.end, None));
        let mut bands = self.bands.finish(self.end, &self.lanes);
        bands.append(&mut self.drawn);
        bands.sort_by_key(|band| band.start);

        let mut caveats = Vec::new();
        let mut steps = self.steps.finish("steps", |step| step.start, &mut caveats);
        let mut rows = vec![Rows::default(); self.lanes.len()];
        steps.iter_mut().for_each(|step| step.row = rows[step.lane].place(step.start, step.end));
        Timeline {
            title: String::new(),
            end: self.end,
            failure: report.map(|report| Failure { time, lane, report }),
            lanes: self.lanes,
            steps,
            messages: self.messages.finish("messages", |message| message.sent, &mut caveats),
            bands,
            lines: self.lines.finish("lines", |line| line.time, &mut caveats),
            labels: self.texts,
            caveats,
        }
    }
}

/// Stacks spans that come in the order of their starts. It holds where each row ends.
#[derive(Clone, Default)]
pub(super) struct Rows(Vec<u64>);

impl Rows {
    /// The first row in which the span fits.
    pub(super) fn place(&mut self, start: u64, end: u64) -> usize {
        let row = self.0.iter().position(|&taken| taken <= start).unwrap_or_else(|| {
            self.0.push(0);
            self.0.len() - 1
        });
        self.0[row] = end;
        row
    }
}

/// Loggers colour their lines even when those go to a file.
fn without_colours(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    let rest = pieces
        .map(|piece| piece.trim_start_matches(is_parameter).strip_prefix('m').unwrap_or(piece));
    [first].into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{page, perfetto};

    #[test]
    fn no_bytes_panic() {
        let mut random = crate::fuzz::Random::new(2);
        let pieces = [0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, b'\n', 0x80, 0xff, 0xff];
        for _ in 0..3_000 {
            let mut bytes = [Tag::Host as u8, 0, 1, b'a', 0xff].repeat(3);
            bytes.extend((0..random.below(60)).map(|_| *random.pick(&pieces)));
            let timeline = Timeline::new(String::new(), &Trace { bytes, is_whole: true }, None);
            assert!(timeline.lanes.len() >= 3);
            page::write(&timeline, &mut std::io::sink()).unwrap();
            perfetto::write(&timeline, &mut std::io::sink()).unwrap();
        }
    }
}
