//! The timeline in the JSON trace event format, which Perfetto opens.
//!
//! A host is a process, whose threads are its cores, its faults, its network and its log.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};

use miniserde::json::to_string as json;

use super::timeline::{Rows, Source, Timeline, WORLD};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Log,
    Network,
    Faults(usize),
    Core(usize),
}

impl Track {
    /// Perfetto takes a thread's number to be unique among all processes.
    fn id(self, lane: usize, lanes: usize) -> usize {
        let within = match self {
            Self::Log => 0,
            Self::Network => 1,
            Self::Faults(row) => 2 + 2 * row,
            Self::Core(row) => 3 + 2 * row,
        };
        within * lanes + lane + 1
    }

    fn name(self) -> String {
        match self {
            Self::Log => "log".to_owned(),
            Self::Network => "network".to_owned(),
            Self::Faults(_) => "faults".to_owned(),
            Self::Core(row) => format!("core {row}"),
        }
    }
}

/// Nanoseconds, displayed in microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Events<'a> {
    timeline: &'a Timeline,
    out: &'a mut dyn Write,
    tracks: BTreeSet<(usize, Track)>,
}

pub(super) fn write(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"run":{}}},"#, json(&timeline.title))?;
    writeln!(out, r#""traceEvents":["#)?;
    let mut events = Events { timeline, out, tracks: BTreeSet::new() };
    events.steps()?;
    events.messages()?;
    events.bands()?;
    events.lines()?;
    events.names()?;
    let (name, report, time, lane) = match &timeline.failure {
        Some(failure) => ("failure", failure.report.as_str(), failure.time, failure.lane),
        None => ("end", "", timeline.end, None),
    };
    let (report, time, pid) = (json(report), Micros(time), lane.unwrap_or(WORLD) + 1);
    write!(out, r#"{{"ph":"i","s":"g","name":"{name}","ts":{time},"pid":{pid},"tid":{pid},"#)?;
    writeln!(out, r#""args":{{"report":{report}}}}}]}}"#)
}

impl Events<'_> {
    fn event(&mut self, at: (usize, Track), time: u64, fields: fmt::Arguments) -> io::Result<()> {
        self.tracks.insert(at);
        let (pid, tid) = (at.0 + 1, at.1.id(at.0, self.timeline.lanes.len()));
        writeln!(self.out, r#"{{"pid":{pid},"tid":{tid},"ts":{},{fields}}},"#, Micros(time))
    }

    fn steps(&mut self) -> io::Result<()> {
        let labels: Vec<_> = self.timeline.labels.iter().map(json).collect();
        for step in &self.timeline.steps {
            let fields = format_args!(
                r#""ph":"X","cat":"step","dur":{},"name":{},"args":{{"step":{},"task":{}}}"#,
                Micros(step.end - step.start),
                labels[step.label],
                step.number,
                step.task
            );
            self.event((step.lane, Track::Core(step.row)), step.start, fields)?;
        }
        Ok(())
    }

    /// A message is a slice of no length at each end, and a flow that binds them.
    fn messages(&mut self) -> io::Result<()> {
        for (id, message) in (1..).zip(&self.timeline.messages) {
            let (from, to) = ((message.from, Track::Network), (message.to, Track::Network));
            let label = &self.timeline.labels[message.label];
            let (name, contents) = label.split_once('\n').unwrap_or((label, ""));
            let (name, contents) = (json(name), json(contents));
            let head = format_args!(r#""ph":"X","dur":0,"name":{name}"#);
            if message.is_lost {
                let to = json(&self.timeline.lanes[message.to].name);
                let fields = format_args!(
                    r#"{head},"cat":"lost","args":{{"lost to":{to},"contents":{contents}}}"#
                );
                self.event(from, message.sent, fields)?;
                continue;
            }
            let head = format_args!(r#"{head},"cat":"message","bind_id":"{id:#x}""#);
            let fields = format_args!(r#"{head},"flow_out":true,"args":{{"contents":{contents}}}"#);
            self.event(from, message.sent, fields)?;
            if message.arrival <= self.timeline.end {
                self.event(to, message.arrival, format_args!(r#"{head},"flow_in":true"#))?;
            }
        }
        Ok(())
    }

    fn bands(&mut self) -> io::Result<()> {
        let mut rows = vec![Rows::default(); self.timeline.lanes.len()];
        for band in &self.timeline.bands {
            let track = Track::Faults(rows[band.lane].place(band.start, band.end));
            let (length, name) = (Micros(band.end - band.start), json(&band.text));
            let fields = format_args!(r#""ph":"X","cat":"fault","dur":{length},"name":{name}"#);
            self.event((band.lane, track), band.start, fields)?;
        }
        Ok(())
    }

    fn lines(&mut self) -> io::Result<()> {
        for line in &self.timeline.lines {
            let category = match line.source {
                Source::Stdout => "stdout",
                Source::Stderr => "stderr",
                Source::Note => "note",
                Source::Alarm => "alarm",
            };
            let name = json(&line.text);
            let fields = format_args!(r#""ph":"i","s":"t","cat":"{category}","name":{name}"#);
            self.event((line.lane, Track::Log), line.time, fields)?;
        }
        Ok(())
    }

    fn names(&mut self) -> io::Result<()> {
        let hosts = self.timeline.lanes.iter().enumerate();
        let hosts = hosts.map(|(index, lane)| ((index, Track::Log), "process", lane.name.clone()));
        let tracks = self.tracks.clone().into_iter().map(|at| (at, "thread", at.1.name()));
        for (at, what, name) in hosts.chain(tracks) {
            let name = json(&name);
            let fields = format_args!(r#""ph":"M","name":"{what}_name","args":{{"name":{name}}}"#);
            self.event(at, 0, fields)?;
        }
        Ok(())
    }
}
