//! `SIM_TRACE`.

mod browser;
mod contents;
mod files;
mod page;
mod subject;
mod undisturbed;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use sim_tests::rerun::{Rerun, Scratch};

fn subject(scenario: &str) -> Rerun {
    Rerun::new("subject::cluster", scenario).args(["--nocapture"])
}

/// A folder for traces, which does not exist yet.
struct Traces(Scratch);

impl Traces {
    fn new() -> Self {
        Self(Scratch::new())
    }

    /// Those of seed 0.
    fn of(scenario: &str, status: i32) -> Self {
        let traces = Self::new();
        traces.trace(subject(scenario)).env("SIM_SEED", "0").ends(status);
        traces
    }

    fn folder(&self) -> PathBuf {
        self.0.path("new/traces")
    }

    fn trace(&self, rerun: Rerun) -> Rerun {
        rerun.env("SIM_TRACE", self.folder())
    }

    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(self.folder()).unwrap();
        let mut names: Vec<_> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn read(&self, ending: &str) -> String {
        let name = self.names().into_iter().find(|name| name.ends_with(ending)).unwrap();
        fs::read_to_string(self.folder().join(name)).unwrap()
    }

    /// The Perfetto trace.
    fn events(&self) -> Vec<Value> {
        let mut trace: Value = serde_json::from_str(&self.read(".json")).unwrap();
        serde_json::from_value(trace["traceEvents"].take()).unwrap()
    }

    /// What the page draws.
    fn data(&self) -> Value {
        let page = self.read(".html");
        let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
        serde_json::from_str(rest.split_once("</script").unwrap().0).unwrap()
    }
}
