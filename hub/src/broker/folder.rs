//! The hub's folder. `keys.json` is the only file that cannot be made again, and it is written first;
//! the others derive from it and are brought up to date at each start. So a crash at any point leaves
//! a folder that the next start completes.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use atoll_broker_config::Keys;

use super::BrokerError;

const KEYS: &str = "keys.json";
const ADMIN_CREDENTIALS: &str = "admin.creds";

/// A hub that was killed a moment ago holds the lock until its broker has died too.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// A folder that no other hub is using.
pub(super) struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Creates the folder if need be, and takes it. Blocks for a few seconds if it is taken.
    pub(super) fn lock(path: &Path) -> Result<Self, BrokerError> {
        private_folder(path)?;
        let path = path.canonicalize().map_err(failed("open", path))?;
        let lock_path = path.join("lock");
        let lock = OpenOptions::new().create(true).truncate(false).write(true).mode(0o600).open(&lock_path);
        let lock = lock.map_err(failed("write", &lock_path))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, lock }),
                Err(TryLockError::Error(error)) => return Err(failed("lock", &lock_path)(error)),
                Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                    return Err(BrokerError::FolderInUse(path));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// A handle that keeps the folder locked for as long as any process has it open.
    pub(super) fn share_lock(&self) -> io::Result<File> {
        self.lock.try_clone()
    }

    pub(super) fn server_config(&self) -> PathBuf {
        self.path.join("nats-server.conf")
    }

    pub(super) fn server_pid(&self) -> PathBuf {
        self.path.join("nats-server.pid")
    }

    pub(super) fn git_cache(&self) -> PathBuf {
        self.path.join("git")
    }

    pub(super) fn keys(&self) -> Result<Option<Keys>, BrokerError> {
        let path = self.path.join(KEYS);
        match fs::read_to_string(&path) {
            Ok(text) => Keys::parse(&text).map(Some).map_err(|source| BrokerError::Keys { path, source }),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed("read", &path)(error)),
            Err(_) if self.path.join(ADMIN_CREDENTIALS).exists() => Err(BrokerError::KeysLost(path)),
            Err(_) => Ok(None),
        }
    }

    pub(super) fn keys_or_new(&self) -> Result<Keys, BrokerError> {
        if let Some(keys) = self.keys()? {
            return Ok(keys);
        }
        let keys = Keys::generate();
        self.write(&self.path.join(KEYS), &keys.to_text())?;
        Ok(keys)
    }

    pub(super) fn write_credentials(&self, keys: &Keys) -> Result<(), BrokerError> {
        self.write(&self.path.join(ADMIN_CREDENTIALS), &keys.admin_credentials())?;
        self.write(&self.path.join("events.creds"), &keys.events_credentials())
    }

    pub(super) fn write_server_config(&self, keys: &Keys, listen: &str) -> Result<PathBuf, BrokerError> {
        let has_port =
            |(host, port): (&str, &str)| !host.is_empty() && port.parse().is_ok_and(|n: u16| n > 0);
        if !listen.rsplit_once(':').is_some_and(has_port) {
            return Err(BrokerError::BadAddress(listen.to_owned()));
        }
        let data = self.path.join("broker");
        private_folder(&data)?;
        let data = data.to_str().ok_or_else(|| BrokerError::PathNotText(self.path.clone()))?;
        let path = self.server_config();
        self.write(&path, &keys.server_config(listen, data))?;
        Ok(path)
    }

    /// Replaces a file, whole or not at all, with one that only its owner can read.
    fn write(&self, path: &Path, text: &str) -> Result<(), BrokerError> {
        if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
            return Ok(());
        }
        let replace = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.path)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            File::open(&self.path)?.sync_all()
        };
        replace().map_err(failed("write", path))
    }
}

fn private_folder(path: &Path) -> Result<(), BrokerError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed("create", path))
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> BrokerError {
    let path = path.to_owned();
    move |source| BrokerError::File { action, path, source }
}
