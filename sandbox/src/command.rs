//! Running programs in a clean environment.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use futures::future::BoxFuture;

use crate::{Process, scratch};

static ATOLL: LazyLock<PathBuf> = LazyLock::new(|| {
    let beside_this_program = || {
        let program = std::env::current_exe().expect("cannot find this program");
        program
            .ancestors()
            .skip(1)
            .find(|folder| !folder.ends_with("deps"))
            .map(|folder| folder.join("atoll"))
    };
    let binary = std::env::var_os("ATOLL_BINARY").map(PathBuf::from).or_else(beside_this_program);
    binary.expect("this program lies in no folder")
});

static PATH: LazyLock<OsString> = LazyLock::new(|| {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".tools").join("bin");
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    // A folder with other versions of some of the tools.
    let other = std::env::var_os("ATOLL_TEST_TOOLS").map(PathBuf::from);
    let folders =
        other.into_iter().chain([ATOLL.with_file_name(""), tools]).chain(std::env::split_paths(&inherited));
    std::env::join_paths(folders).expect("the checkout's path holds a colon")
});

/// The `atoll` that Cargo built beside this program, or the one that `ATOLL_BINARY` names.
pub fn atoll_binary() -> &'static Path {
    assert!(ATOLL.is_file(), "{} is missing; run `make build`", ATOLL.display());
    &ATOLL
}

/// An `atoll` command that knows of no hub.
pub fn atoll(words: &str) -> Command {
    Command::new(atoll_binary(), words)
}

/// A program to run: await it, or [`spawn`](Self::spawn) it.
///
/// It inherits only `PATH` and `RUST_LOG`, so neither a proxy nor the developer's own kubeconfig,
/// NATS context or Git settings reach it.
#[must_use = "a command does nothing until it is awaited or spawned"]
pub struct Command {
    pub(crate) inner: std::process::Command,
    pub(crate) stdin: Vec<u8>,
}

impl Command {
    /// `words` is split at whitespace.
    pub fn new(program: impl AsRef<OsStr>, words: &str) -> Self {
        let mut inner = std::process::Command::new(program);
        inner.args(words.split_whitespace()).env_clear().env("PATH", &*PATH).env("NO_COLOR", "1");
        inner.env("HOME", scratch::root()).env("TMPDIR", scratch::root()).env("GIT_CONFIG_NOSYSTEM", "1");
        // The NATS CLI finds the user's home without `HOME`.
        inner.env("XDG_CONFIG_HOME", scratch::root());
        inner.envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)));
        Self { inner, stdin: Vec::new() }
    }

    /// Adds one argument, whatever it holds.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(arguments);
        self
    }

    /// Sets a variable.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.inner.envs(variables);
        self
    }

    /// Unsets a variable.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.inner.env_remove(name);
        self
    }

    /// Sets the working directory.
    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.inner.current_dir(folder);
        self
    }

    /// Sets all that it can read from its standard input.
    pub fn stdin(self, input: impl AsRef<[u8]>) -> Self {
        Self { stdin: input.as_ref().to_vec(), ..self }
    }

    /// Starts it in the background.
    pub fn spawn(self) -> Process {
        Process::start(self)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = Path::new(self.inner.get_program());
        write!(f, "{}", program.file_name().unwrap_or_default().display())?;
        self.inner.get_args().try_for_each(|argument| write!(f, " {}", argument.display()))
    }
}

impl IntoFuture for Command {
    type Output = Output;
    type IntoFuture = BoxFuture<'static, Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.spawn().wait().await })
    }
}

/// What a program did.
#[derive(Clone)]
pub struct Output {
    pub(crate) command: String,
    /// Its exit status, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// Its standard output, where that is not text.
    pub raw_stdout: Vec<u8>,
}

impl Output {
    /// Asserts that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.fails(0)
    }

    /// Asserts its exit status.
    #[track_caller]
    pub fn fails(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit status {code}, but {self:?}");
        self
    }

    /// Its standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("expected JSON ({error}), but {self:?}"),
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr, .. } = self;
        let end = code.map_or("a signal".to_owned(), |code| format!("status {code}"));
        write!(f, "`{command}` ended with {end}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
