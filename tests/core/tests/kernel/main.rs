//! Events, tasks and hosts, through `sim::Builder`.

mod events;
mod failures;
mod hosts;
mod tasks;

use sim_tests::OnDrop;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

const MS: Duration = Duration::from_millis(1);

/// Runs `body` where only `spend` and sleeps take time.
fn exactly<F: Future>(body: impl FnOnce() -> F) -> F::Output {
    sim::Builder::new().cpu(sim::Cpu::Free).run(body).unwrap()
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Log(Rc<RefCell<Vec<&'static str>>>);

impl Log {
    fn push(&self, entry: &'static str) {
        self.0.borrow_mut().push(entry);
    }

    fn entries(&self) -> Vec<&'static str> {
        self.0.borrow().clone()
    }

    fn on_drop(&self, entry: &'static str) -> impl Drop + use<> {
        let log = self.clone();
        OnDrop(move || log.push(entry))
    }
}
