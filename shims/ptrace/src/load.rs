//! From what `execve` is asked for to a tracee that is about to run it.

use std::ffi::{CStr, CString};
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{E2BIG, ELIBBAD, ENOENT, ENOEXEC};
use sim_os::fd::{Errno, Result};
use sim_os::process::PROGRAM_USER as USER;
use sim_os::{entropy, fs};

use crate::invocation::Invocation;
use crate::tracee::{Image, LaunchError, Tracee, Tracer};

/// How much of a file Linux looks at to choose how to run it.
const HEADER_BYTES: usize = 256;
/// How many scripts may name one another as interpreters.
const MAX_SCRIPTS: usize = 4;

/// What a process runs.
#[derive(Default)]
pub(crate) struct Loaded {
    /// With the arguments that interpreters have added.
    pub(crate) invocation: Invocation,
    /// The canonical path of the ELF file.
    pub(crate) executable: Vec<u8>,
    /// Where its stack begins.
    pub(crate) stack: u64,
}

impl Loaded {
    /// The last part of the path that it was started by.
    pub(crate) fn name(&self) -> String {
        let path = self.invocation.path.to_string_lossy();
        path.rsplit('/').next().unwrap_or_default().to_owned()
    }
}

/// Tells OpenSSL and its forks that the processor has neither `rdrand` nor `rdseed`. An environment
/// without `PATH` has been cleared on purpose, and is left so.
fn hide_rdrand(environment: &mut Vec<CString>) {
    const NO_RDRAND: &CStr = c"OPENSSL_ia32cap=~0x4000000000000000:~0x40000";
    let has = |name: &[u8]| environment.iter().any(|entry| entry.as_bytes().starts_with(name));
    if has(b"PATH=") && !has(b"OPENSSL_ia32cap=") {
        environment.push(NO_RDRAND.into());
    }
}

/// Starts what `invocation` names, relative to the calling thread's folder `at`.
pub(crate) fn load(
    tracer: &Rc<Tracer>,
    at: RawFd,
    mut invocation: Invocation,
) -> Result<(Tracee, Loaded)> {
    let file = find_elf(at, &mut invocation)?;
    if invocation.arguments.is_empty() {
        invocation.arguments.push(CString::default());
    }
    sim_kernel::outside(|| hide_rdrand(&mut invocation.environment));
    let Invocation { path, arguments, environment } = &invocation;
    let mut random = [0; 16];
    entropy::fill(&mut random);
    let image = Image { file: file.real_fd(), path, arguments, environment, random, user: USER };
    // The variables differ from one shell to the next, which must not move the heap.
    match sim_kernel::outside(|| Tracee::launch(tracer, &image)) {
        Ok(tracee) => {
            let stack = tracee.registers().rsp;
            Ok((tracee, Loaded { executable: file.path(), invocation, stack }))
        }
        // These follow from the file or the arguments. Any other is the real machine's.
        Err(LaunchError::Exec(error))
            if let Some(code @ (E2BIG | ENOEXEC | ENOENT | ELIBBAD)) = error.raw_os_error() =>
        {
            Err(Errno(code))
        }
        Err(error) => Err(cannot_run(&invocation, error)),
    }
}

/// Follows `#!` lines, and puts their words before the arguments.
fn find_elf(mut at: RawFd, invocation: &mut Invocation) -> Result<fs::Executable> {
    const X86_64: [u8; 2] = libc::EM_X86_64.to_le_bytes();
    let mut path = invocation.path.clone();
    for _ in 0..=MAX_SCRIPTS {
        let file = fs::executable(at, path.as_bytes(), fs::Follow::Always)?;
        let mut header = [0; HEADER_BYTES];
        file.read_at(&mut header, 0);
        if header.starts_with(b"\x7fELF") {
            let is_ours = header[libc::EI_CLASS] == libc::ELFCLASS64 && header[18..20] == X86_64;
            return if is_ours {
                Ok(file)
            } else {
                Err(cannot_run(invocation, "it is not for x86-64"))
            };
        }
        let words = interpreter(&header).ok_or(Errno(ENOEXEC))?;
        let script = std::mem::replace(&mut path, words[0].clone());
        let own_name = 0..invocation.arguments.len().min(1);
        invocation.arguments.splice(own_name, words.into_iter().chain([script]));
        at = libc::AT_FDCWD;
    }
    Err(Errno(libc::ELOOP))
}

/// The interpreter that a `#!` line names, and then the rest of the line as one argument.
fn interpreter(header: &[u8]) -> Option<Vec<CString>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &[u8]| {
        let start = text.iter().position(|byte| !is_blank(byte))?;
        CString::new(&text[start..=text.iter().rposition(|byte| !is_blank(byte))?]).ok()
    };
    let line = trim(header.strip_prefix(b"#!")?.split(|byte| matches!(byte, b'\n' | 0)).next()?)?;
    Some(line.as_bytes().splitn(2, is_blank).filter_map(trim).collect())
}

fn cannot_run(invocation: &Invocation, why: impl std::fmt::Display) -> Errno {
    sim_kernel::fail(format!("the program {:?} cannot run: {why}", invocation.path));
    Errno(libc::ENOSYS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_line_gives_an_interpreter_and_at_most_one_argument() {
        let words = |header: &[u8]| interpreter(header).map(|words| format!("{words:?}"));
        assert_eq!(words(b"#!/bin/sh\necho").unwrap(), r#"["/bin/sh"]"#);
        assert_eq!(words(b"#! /bin/env \t-S a b \0\0").unwrap(), r#"["/bin/env", "-S a b"]"#);
        assert_eq!(words(b"#!/bin/sh\r\n").unwrap(), r#"["/bin/sh\r"]"#);
        assert_eq!([&b"#! \n/bin/sh"[..], b"#!", b"echo", b""].map(words), [const { None }; 4]);
    }

    #[test]
    fn any_short_header_gives_words_that_are_not_empty_or_nothing() {
        const BYTES: &[u8] = b"a \t\n\0\xff";
        for mut number in 0..BYTES.len().pow(5) {
            let mut next = || (BYTES[number % BYTES.len()], number /= BYTES.len()).0;
            let header = [b'#', b'!', next(), next(), next(), next(), next()];
            let Some(words) = interpreter(&header) else { continue };
            assert!(matches!(words.len(), 1 | 2) && words.iter().all(|word| !word.is_empty()));
        }
    }
}
