//! Interpreters and tools print what they print on the real machine.

use sim_program_tests::{command, lacks, output};
use sim_tests::rerun::Scratch;

use crate::simulated;

/// `script` is also run with a last statement that prints its `luck`, which must repeat.
fn agrees(package: &str, words: &[&str], script: &str, luck: &str) {
    if !lacks(words[0], package) {
        let scratch = Scratch::new();
        let run = |script: &str| {
            let mut command = command(words.iter().copied().chain([script]));
            command.env_clear().env("PATH", "/usr/bin").current_dir(scratch.path(""));
            command
        };
        let lucky = format!("{script}\n{luck}");
        let [first, second] = [(); 2].map(|()| simulated(1, run(&lucky)));
        assert_eq!(first, second);
        let real = output(&mut run(script));
        assert!(first.starts_with(&real) && first.len() > real.len(), "{first}\nis not\n{real}");
    }
}

#[test]
fn python() {
    let script = r#"
import asyncio, multiprocessing, random, sqlite3, ssl, subprocess, tempfile, time
async def main():
    async def serve(reader, writer):
        writer.write((await reader.readline()).upper()); writer.close()
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
    writer.write(b"hello\n")
    print(await reader.read(), await asyncio.to_thread(subprocess.getoutput, "echo child"))
asyncio.run(main())
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2, -3]))
with tempfile.TemporaryDirectory() as folder:
    print(sqlite3.connect(folder + "/db").execute("pragma journal_mode = wal").fetchall())"#;
    let luck = "print(random.random(), hash('a'), id(main), time.time(), ssl.RAND_bytes(8))";
    agrees("python3", &["/usr/bin/python3", "-c"], script, luck);
}

#[test]
fn perl() {
    let script = r#"
        $SIG{ALRM} = sub { print "alarm\n" }; alarm 1; sleep 100;
        open(my $child, "-|") or do { print "forked\n"; exit 3 };
        print <$child>; close $child; print $? >> 8, `echo shell`;"#;
    agrees("perl", &["/usr/bin/perl", "-e"], script, "print rand, keys %{{a..z}}, \\$child, time");
}

#[test]
fn ruby() {
    let script = r#"
        server = TCPServer.new("localhost", 0)
        Thread.new { peer = server.accept; peer.puts peer.gets.upcase }
        client = TCPSocket.new("localhost", server.addr[1]); client.puts "hello"; puts client.gets
        Process.wait(fork { puts "forked" }); puts `echo shell`
        begin; Timeout.timeout(0.05) { sleep 100 }; rescue => error; p error.class; end"#;
    let words = ["/usr/bin/ruby", "-rsocket", "-rtimeout", "-e"];
    agrees("ruby", &words, script, "p rand, 'a'.hash, Time.now");
}

#[test]
fn node() {
    let script = r#"
        const server = require("http").createServer((_, response) => response.end("served"));
        server.listen(0, "127.0.0.1", async () => {
            console.log(await (await fetch("http://127.0.0.1:" + server.address().port)).text());
            console.log(require("child_process").execSync("echo child").toString());
            new (require("worker_threads").Worker)("console.log('worker')", { eval: true });
            server.close(); server.closeAllConnections();
        });"#;
    let luck =
        "process.on('exit', () => console.log(Math.random(), Date.now(), crypto.randomUUID()))";
    agrees("nodejs", &["/usr/bin/node", "-e"], script, luck);
}

#[test]
fn git_and_a_compiler() {
    let script = r#"
        set -e; git init -q -b main a
        echo 'int main() { return 42; }' > a/main.c && git -C a add .
        git -C a -c user.name=a -c user.email=a@a commit -qm first && git -C a gc -q
        git clone -q "file://$PWD/a" b && git -C b ls-tree HEAD && cc b/main.c && ./a.out || echo $?"#;
    if !lacks("/usr/bin/git", "git") {
        agrees("dash", &["/bin/sh", "-c"], script, "git -C b rev-parse HEAD");
    }
}

#[test]
fn a_random_device_of_cpp() {
    let source = "#include <cstdio>\n#include <random>\n\
        int main() { std::random_device draw; printf(\"%u %u\", draw(), draw()); }";
    if !lacks("/usr/bin/g++", "g++") {
        let scratch = Scratch::new();
        let (source, program) = (scratch.write("a.cc", source), scratch.path("a"));
        for flag in ["-pie", "-static"] {
            output(command(["g++", flag, "-o"]).args([&program, &source]));
            let run = |seed| simulated(seed, std::process::Command::new(&program));
            assert!(run(1) == run(1) && run(1) != run(2), "{flag}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn java() {
    let script = r#"
        cat > A.java <<'END'
class A { public static void main(String[] arguments) throws Exception {
    var server = new java.net.ServerSocket(0);
    new Thread(() -> { try (var peer = server.accept()) { peer.getOutputStream().write(7); } catch (Exception e) {} }).start();
    System.out.println(new java.net.Socket("localhost", server.getLocalPort()).getInputStream().read());
    System.gc();
    if (arguments.length > 0) System.out.println(Math.random() + " " + new Object() + " " + System.nanoTime());
} }
END
        java A.java"#;
    if !lacks("/usr/bin/javac", "default-jdk-headless") {
        agrees("dash", &["/bin/sh", "-c"], script, "java A.java luck");
    }
}
