//! One worker, and the seed that it is busy with.

use std::mem;
use std::time::{Duration, Instant};

use crate::check;
use crate::error::Error;
use crate::output::Output;
use crate::plan::Plan;
use crate::process::{Order, Reply, Steps, Worker};
use crate::run::Run;
use crate::trace::Trace;

/// A short watchdog is meant for the test, not for loading the binary on a busy machine.
const MIN_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Job {
    worker: Worker,
    state: State,
    output: Output,
}

enum State {
    Starting(Instant),
    Idle,
    Running(Box<Order>),
    /// `SIM_CHECK` is running the seed for the second time.
    Repeating(Box<Run>),
}

impl Job {
    pub(crate) fn new(worker: Worker) -> Self {
        Self { worker, state: State::Starting(Instant::now()), output: Output::default() }
    }

    pub(crate) fn worker(&self) -> &Worker {
        &self.worker
    }

    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub(crate) fn start(&mut self, plan: &Plan, seed: u64) -> Result<(), Error> {
        let order = plan.order(seed, self.worker.board());
        self.state = State::Running(Box::new(order));
        Ok(self.worker.start(order)?)
    }

    /// Looks after a worker that has nothing to say. With `stream`, its output is printed now.
    pub(crate) fn watch(&mut self, plan: &Plan, stream: bool) -> Result<(), Error> {
        self.worker.collect(&mut self.output)?;
        match self.state {
            State::Starting(since) if since.elapsed() > plan.watchdog.max(MIN_PATIENCE) => {
                return Err(Error::WorkerStuck { output: self.output.text() });
            }
            State::Running(ref order) if stream && order.steps == Steps::Ignore => {
                self.output.print_lines();
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the worker's reply, and returns the run if that finishes one.
    pub(crate) fn advance(&mut self, plan: &Plan) -> Result<Option<Run>, Error> {
        let reply = self.worker.reply();
        self.worker.collect(&mut self.output)?;
        let output = mem::take(&mut self.output);
        let board = self.worker.board();
        let mut run = match (reply, mem::replace(&mut self.state, State::Idle)) {
            (Reply::Ready, _) => return Ok(None),
            (Reply::Ended(status), State::Running(order)) => {
                let run = Run::read(board, status, output);
                if order.steps == Steps::Log && run.digest.is_some() && board.tape.is_whole() {
                    let replay = order.replay || order.conditions.is_measured();
                    self.worker.start(Order { replay, steps: Steps::Compare, ..*order })?;
                    self.state = State::Repeating(Box::new(run));
                    return Ok(None);
                }
                run
            }
            (Reply::Ended(status), State::Repeating(first)) => {
                check::compare(*first, Run::read(board, status, output))
            }
            _ => return Err(Error::WorkerGone { output: output.text() }),
        };
        if let Some(replay) = &plan.replay {
            run.compare_with(replay);
        }
        run.keep_tape(plan, board);
        run.trace = Trace::keep(plan, &run, board);
        Ok(Some(run))
    }
}
