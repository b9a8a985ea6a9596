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

#[test]
fn haproxy_forwards_to_php() {
    let script = r#"
        echo '<?php echo 6 * 7, "\n";' > index.php
        printf 'listen a\n bind :80\n server b 127.0.0.1:8000\n' > conf
        php -q -S 127.0.0.1:8000 2>log & $0 -f conf 2>log & sleep 1
        exec 3<>/dev/tcp/box/80; printf 'GET / HTTP/1.0\r\n\r\n' >&3; tail -1 <&3; kill %1 %2"#;
    if !lacks("/usr/bin/php", "php-cli") {
        prints("/usr/sbin/haproxy", "haproxy", script, "42\n");
    }
}

#[test]
fn mariadb_keeps_a_row_when_it_is_killed() {
    let script = r#"
        mariadb-install-db --no-defaults --datadir=$PWD --auth-root-authentication-method=normal >log
        serve() { $0 --no-defaults --datadir=$PWD --socket=socket 2>log & sleep 3; }
        run() { mariadb --no-defaults -N -uroot -h127.0.0.1 test -e "$1"; }
        serve; run 'create table t (i int); insert into t values (7)'; kill -9 $!
        serve; run 'select i from t; select uuid()'; kill $!; wait $!"#;
    prints("/usr/sbin/mariadbd", "mariadb-server", script, "7\n");
}
