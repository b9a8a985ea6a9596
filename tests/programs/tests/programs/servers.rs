//! More servers, each driven by a script on its own host.

use sim_program_tests::{command, lacks};

use crate::simulated;

/// `script` runs in an empty folder, and must print `expected` and then the same in two runs.
fn prints(program: &str, package: &str, script: &str, expected: &str) {
    if !lacks(program, package) {
        let script = format!("set -e; mkdir /tmp/site; cd /tmp/site\n{script}\ndate +%N");
        let [first, second] =
            [(); 2].map(|()| simulated(1, command(["bash", "-c", &script, program])));
        assert!(first.starts_with(expected), "{first}");
        assert_eq!(first, second);
    }
}

#[test]
fn nginx_proxies_and_reloads() {
    let script = r#"
        echo hello > index.html
        echo 'daemon off; worker_processes 2; pid pid; error_log stderr; events {}
            http { access_log off; sendfile on;
                server { listen 8080 reuseport; root .; }
                server { listen 8081; location / { proxy_pass http://127.0.0.1:8080; } } }' > conf
        get() { exec 3<>/dev/tcp/box/8081; printf 'GET / HTTP/1.0\r\n\r\n' >&3; tail -1 <&3; }
        $0 -e stderr -p $PWD -c conf 2>&1 & sleep 1
        get; kill -HUP $!; sleep 1; get; kill -QUIT $!; wait $!"#;
    prints("/usr/sbin/nginx", "nginx-light", script, "hello\nhello\n");
}

#[test]
fn memcached_lets_a_value_expire() {
    let script = r#"
        $0 -t 2 & sleep 2; exec 3<>/dev/tcp/box/11211
        printf 'set a 0 5 1\r\nx\r\nget a\r\n' >&3; sleep 10; printf 'get a\r\nquit\r\n' >&3
        tr -d '\r' <&3; kill $!; wait $!"#;
    prints("/usr/bin/memcached", "memcached", script, "STORED\nVALUE a 0 1\nx\nEND\nEND\n");
}
