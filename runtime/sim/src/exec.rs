//! Hosts that run a Linux program.

use std::any::TypeId;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use sim_kernel::{End, host as kernel, outside};
use sim_os::fd::Result;
use sim_os::process::Process;
use sim_ptrace::{Invocation, Spawn, Step};

use crate::{Builder, Host, HostBuilder};

impl HostBuilder {
    /// Starts the host, and runs a Linux program as its process, now and at every restart.
    ///
    /// Of `command`, this takes the program, the arguments, the variables and the directory. When
    /// the program ends, so does all that it started: see [`Host::exited`].
    ///
    /// ```
    /// # use std::process::Command;
    /// # #[cfg(target_arch = "x86_64")]
    /// # sim::Builder::new().run(|| async {
    /// let job = sim::host("job").exec(Command::new("sh").args(["-c", "sleep 600; exit 3"]));
    /// assert_eq!(job.exited().await.code(), Some(3));
    /// assert_eq!(sim::elapsed().as_secs(), 600);
    /// # }).unwrap();
    /// ```
    ///
    /// # Panics
    /// If another host has the same name.
    #[track_caller]
    pub fn exec(self, command: &Command) -> Host {
        let program = Program::of(command);
        let host = self.add();
        kernel::set_boot(host.id, move || {
            let program = program.clone();
            sim_kernel::thread::spawn(Default::default(), move || program.run());
            std::future::pending()
        });
        kernel::start(host.id);
        host
    }

    /// Gives the host the files that `set_up` leaves. That runs once for all seeds, in a simulation
    /// of its own, on a host of the same name.
    ///
    /// It cannot capture anything, since a value might differ from seed to seed. If it fails, so
    /// does every run that asks for it.
    ///
    /// ```
    /// # sim::Builder::new().run(|| async {
    /// let db = sim::host("db").prepare(|| async { std::fs::write("/schema", "v1") }).start();
    /// assert_eq!(db.spawn(async { std::fs::read("/schema") }).await.unwrap().unwrap(), b"v1");
    /// # }).unwrap();
    /// ```
    pub fn prepare<S, F>(self, set_up: S) -> HostBuilder
    where
        S: FnOnce() -> F + Send + 'static,
        F: Future<Output: crate::BootOutput> + 'static,
    {
        const { assert!(size_of::<S>() == 0, "the closure of `prepare` cannot capture anything") };
        self.setup(move |id| {
            let (name, mut builder) = (kernel::name(id), Builder::new());
            builder.watchdog = sim_kernel::watchdog();
            let fill = |folder: &Path| {
                let body = || async {
                    let host = crate::host(&name).start();
                    let done =
                        host.spawn(async { crate::BootOutput::into_result(set_up().await) }).await;
                    done.unwrap_or_else(|error| Err(error.to_string()))?;
                    layer(host.id).capture(folder).map_err(|error| error.to_string())
                };
                builder.run(body).unwrap_or_else(|failure| Err(failure.to_string()))
            };
            let prepared = sim_harness::filled_once((TypeId::of::<S>(), &name), fill)
                .map_err(|error| error.to_string());
            let laid = prepared.and_then(|folder| {
                layer(id).start_from(&folder).map_err(|error| error.to_string())
            });
            if let Err(why) = laid {
                sim_kernel::fail(format!(
                    "the files of host {name:?} could not be prepared: {why}"
                ));
            }
        })
    }

    /// Prints each system call of the host's programs to stderr. That does not change the run.
    pub fn strace(self) -> HostBuilder {
        self.setup(sim_ptrace::log_calls)
    }
}

fn layer(host: sim_kernel::HostId) -> std::rc::Rc<sim_os::fs::Disk> {
    sim_os::fs::mounted(host, Path::new("/")).expect("every host but the test's has a layer")
}

/// What is kept of a `Command`.
#[derive(Clone)]
struct Program {
    spawn: Spawn,
    /// Each name with its `=`, and its value unless it is removed.
    variables: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Program {
    fn of(command: &Command) -> Self {
        // `Command` has replaced each text that had a NUL.
        let c_string = |text: &OsStr| CString::new(text.as_bytes()).expect("it has no NUL");
        let name = command.get_program();
        let has_own_path = command.get_envs().any(|(name, _)| name == "PATH");
        let found = if has_own_path { None } else { outside(|| in_the_tests_path(name)) };
        let invocation = Invocation {
            path: c_string(found.as_deref().map_or(name, Path::as_os_str)),
            arguments: [name].into_iter().chain(command.get_args()).map(c_string).collect(),
            environment: Vec::new(),
        };
        let enter =
            command.get_current_dir().map(|folder| Step::Enter(c_string(folder.as_os_str())));
        // As under systemd, a signal to its group reaches only what it has started.
        let steps = [Step::StartSession].into_iter().chain(enter).collect();
        let variable = |(name, value): (&OsStr, Option<&OsStr>)| {
            ([name.as_bytes(), b"="].concat(), value.map(|value| value.as_bytes().to_vec()))
        };
        let spawn = Spawn { invocation, search: None, steps };
        Self { spawn, variables: command.get_envs().map(variable).collect() }
    }

    /// Is the whole of the host's process.
    fn run(self) {
        let name = self.spawn.invocation.arguments[0].clone();
        match self.start_and_wait() {
            Ok(status) => sim_kernel::process::end(match status.signal() {
                Some(signal) => End::Signal(signal),
                None => End::Exit(status.code().unwrap_or_default()),
            }),
            Err(error) => {
                let host = kernel::name(kernel::current());
                sim_kernel::fail(format!(
                    "the program {name:?} on host {host:?} cannot start: {error}"
                ));
            }
        }
    }

    fn start_and_wait(mut self) -> Result<ExitStatus> {
        let of_host = sim_os::env::entries().unwrap_or_default();
        let mut all: Vec<_> = outside(|| of_host.into_iter().map(CString::from).collect());
        for (name, value) in &self.variables {
            all.retain(|entry| !entry.as_bytes().starts_with(name));
            all.extend(
                value.as_ref().and_then(|value| CString::new([&name[..], value].concat()).ok()),
            );
        }
        let path = all.iter().find_map(|entry| entry.as_bytes().strip_prefix(b"PATH="));
        self.spawn.search = Some(path.unwrap_or(sim_ptrace::DEFAULT_PATH).to_vec());
        self.spawn.invocation.environment = all;
        let process = Process::current();
        process.defer_to_child();
        process.wait_for(self.spawn.start()?)
    }
}

/// Where the test's own `PATH` has the program `name`. That of a host has only the usual folders.
fn in_the_tests_path(name: &OsStr) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'))?;
    std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(runs)
}
