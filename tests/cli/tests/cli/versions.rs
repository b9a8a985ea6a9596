//! The ends of the supported range of tokio versions. Every other test runs on the newest.

use std::process::Command;

use cargo_metadata::MetadataCommand;
use sim_cli_tests::{NAP, Project, run};

const ECHO: &str = r#"
    #[sim::test]
    async fn echo() -> std::io::Result<()> {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let server = sim::host("server").boot(|| async {
            let listener = tokio::net::TcpListener::bind("0.0.0.0:7").await?;
            let (mut from, mut to) = listener.accept().await?.0.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await }).await?.map(drop)
        });
        server.listening(7).await;
        let mut stream = tokio::net::TcpStream::connect("server:7").await?;
        stream.write_u8(tokio::task::spawn_blocking(|| 42).await?).await?;
        assert_eq!(stream.read_u8().await?, 42);
        Ok(())
    }
"#;

#[test]
fn the_oldest_tokio() {
    let project = Project::new("oldest");
    project.file("src/lib.rs", &format!("{NAP}{ECHO}"));
    project.edit("Cargo.toml", "version = \"1\"", "version = \"=1.38.0\"").lock();
    project.sim(&["test", "--lib"]).succeeds().says("2 passed").never_says("warning");
}

#[test]
#[ignore = "builds tokio once more"]
fn a_fork_that_is_newer_than_the_newest_gets_a_warning() {
    let project = Project::new("newer");
    let metadata = MetadataCommand::new().current_dir(&project.root).exec().unwrap();
    let tokio = metadata.packages.iter().find(|package| package.name == "tokio").unwrap();
    let source = tokio.manifest_path.parent().unwrap();
    run(Command::new("cp").arg("-R").arg(source).arg(project.root.join("fork"))).succeeds();
    let fork_only = "#[test] fn forked() { assert_eq!(tokio::FORK, 1) }";
    project
        .edit(
            "fork/Cargo.toml",
            &format!("version = \"{}\"", tokio.version),
            "version = \"1.999.0\"",
        )
        .file("fork/src/lib.rs", &(project.read("fork/src/lib.rs") + "pub const FORK: u8 = 1;"))
        .edit("Cargo.toml", "[workspace]", "[patch.crates-io]\ntokio.path = \"fork\"\n[workspace]")
        .file("src/lib.rs", &format!("{NAP}{ECHO}{fork_only}"));
    project.cargo(&["update", "tokio"]).succeeds();

    let finished = project.sim(&["test", "--lib"]).succeeds();
    finished.says("warning: tokio 1.999.0 is newer than").says("3 passed");
}
