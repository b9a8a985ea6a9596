//! Runs published crates' tests on tokio and on the simulator, and prints the table.

fn main() -> anyhow::Result<()> {
    sim_compat::run(&clap::Parser::parse())
}
