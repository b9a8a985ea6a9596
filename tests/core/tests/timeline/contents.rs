//! What a trace and a page say of a run.

use serde_json::Value;

use crate::Traces;
use crate::subject::HOSTILE;

/// The host, the start and the length to the nearest 10 ms, and the name.
type Seen = (String, u64, u64, String);

fn seen(events: &[Value], wanted: impl Fn(&Value) -> bool) -> Vec<Seen> {
    let host = |event: &Value| {
        let names =
            |other: &&Value| other["name"] == "process_name" && other["pid"] == event["pid"];
        text(&events.iter().find(names).unwrap()["args"]["name"])
    };
    let millis = |micros: &Value| (micros.as_f64().unwrap_or(0.0) / 10_000.0).round() as u64 * 10;
    let describe = |e: &Value| (host(e), millis(&e["ts"]), millis(&e["dur"]), text(&e["name"]));
    events.iter().filter(|event| wanted(event)).map(describe).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn at(host: &str, start: u64, length: u64, name: &str) -> Seen {
    (host.to_owned(), start, length, name.to_owned())
}

#[test]
fn faults_are_bands() {
    let mut bands = seen(&Traces::of("", 0).events(), |event| event["cat"] == "fault");
    bands.sort();
    let expected = [
        at("app", 210, 140, "partitioned → db"),
        at("app", 600, 100, "paused"),
        at("db", 210, 140, "partitioned → app"),
        at("db", 500, 100, "crashed"),
    ];
    assert_eq!(bands, expected);
}

#[test]
fn faults_that_the_seed_draws_are_bands_of_the_world_or_else_notes() {
    let events = Traces::of("drawn", 0).events();
    let drawn =
        seen(&events, |event| event["name"] == "slow disk" || event["name"] == "clock jump");
    assert_eq!(drawn, [at("(world)", 700, 30, "slow disk"), at("app", 700, 0, "clock jump")]);
}

#[test]
fn messages_are_flows_unless_they_are_lost() {
    let events = Traces::of("", 0).events();
    let ping = |host, time| at(host, time, 0, "UDP to port 7, 4 B");
    assert!(events.iter().any(|event| event["args"]["contents"] == "ping"));
    let pings = |field: &str, value: Value| {
        seen(&events, |event| event[field] == value && event["name"] == ping("", 0).3)
    };
    assert_eq!(pings("flow_out", true.into()), [ping("app", 100), ping("app", 400)]);
    assert_eq!(pings("flow_in", true.into()), [ping("db", 120), ping("db", 420)]);
    assert_eq!(pings("cat", "lost".into()), [ping("app", 200), ping("app", 300)]);
}

#[test]
fn work_that_overlaps_is_on_different_cores() {
    let events = Traces::of("", 0).events();
    let is_long = |event: &&Value| event["cat"] == "step" && event["dur"].as_f64() > Some(45e3);
    let long: Vec<_> = events.iter().filter(is_long).collect();
    assert_eq!(long.len(), 2);
    assert_eq!(long[0]["pid"], long[1]["pid"]);
    assert_ne!(long[0]["tid"], long[1]["tid"]);
    assert!(text(&long[0]["name"]).contains("subject.rs:"), "{}", long[0]);
}

#[test]
fn output_comes_as_whole_lines_on_its_hosts_lane() {
    let lines = seen(&Traces::of("", 0).events(), |event| event["cat"] == "stderr");
    assert_eq!(lines, [at("db", 120, 0, "echoing 4 bytes"), at("db", 420, 0, "echoing 4 bytes")]);
}

#[test]
fn the_page_knows_where_and_when_the_run_failed() {
    for (scenario, host) in [("panic", "test"), ("always", "app")] {
        let data = Traces::of(scenario, 101).data();
        let Value::Object(failure) = &data["failure"] else { panic!("{scenario} did not fail") };
        assert_eq!(data["lane.name"][failure["lane"].as_u64().unwrap() as usize], host);
        assert_eq!(failure["time"].as_u64().unwrap() / 10_000_000, 70);
    }
}

#[test]
fn an_abort_loses_nothing() {
    let data = Traces::of("abort", 101).data();
    assert!(text(&data["failure"]["report"]).contains("SIGABRT"), "{}", data["failure"]);
    assert_eq!(data["line.text"].as_array().unwrap().last().unwrap(), HOSTILE);
}

#[test]
fn the_users_text_stays_text() {
    let traces = Traces::of("panic", 101);
    assert_eq!(seen(&traces.events(), |event| event["name"] == HOSTILE).len(), 1);
    assert!(text(&traces.data()["failure"]["report"]).contains(HOSTILE));
    let page = traces.read(".html");
    assert_eq!((page.matches("<script").count(), page.matches("</script").count()), (2, 2));
    for needless in ["<!--", "innerHTML", "src=", "href=", "http://", "https://"] {
        assert!(!page.contains(needless), "{needless}");
    }
}

#[test]
fn a_segment_shows_its_bytes_and_a_close_is_no_data() {
    let data = Traces::of("tcp", 0).data();
    let labels: Vec<_> = data["labels"].as_array().unwrap().iter().map(text).collect();
    for label in ["TCP data, 5 B\nhello", "TCP close"] {
        assert!(labels.iter().any(|it| it == label), "{labels:?}");
    }
}
