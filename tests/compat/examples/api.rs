//! Compares tokio's public API with what `cargo sim` puts in its place.

fn main() -> anyhow::Result<()> {
    sim_compat::api::run(&clap::Parser::parse())
}
