//! The hub's folder. `keys.json` is the only file that cannot be made again, and it is written first;
//! the others derive from it and are brought up to date at each start. So a crash at any point leaves
//! a folder that the next start completes.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use atoll_broker_config::Keys;
use atoll_protocol::{Digest, SigningKey};

use super::BrokerError;
use super::setup::Layout;

pub(super) const KEYS: &str = "keys.json";
pub(super) const LAYOUT: &str = "brokers.json";
pub(super) const AUTHORITY: &str = "ca.pem";
const ADMIN_CREDENTIALS: &str = "admin.creds";
const DASHBOARD_TOKEN: &str = "dashboard.token";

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

    pub(super) fn path(&self, below: &str) -> PathBuf {
        self.path.join(below)
    }

    pub(super) fn make_folder(&self, below: &str) -> Result<PathBuf, BrokerError> {
        private_folder(&self.path(below)).map(|()| self.path(below))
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
        let (keys, root) = Keys::generate();
        self.write("root.nk", &format!("{root}\n"))?;
        self.write(KEYS, &keys.to_text())?;
        Ok(keys)
    }

    /// What operators need in order to connect.
    pub(super) fn write_credentials(&self, keys: &Keys) -> Result<(), BrokerError> {
        self.write(ADMIN_CREDENTIALS, &keys.admin_credentials())?;
        self.write("events.creds", &keys.events_credentials())?;
        let authority = self.layout()?.tls.and_then(|tls| tls.ca);
        authority.iter().try_for_each(|pem| self.write(AUTHORITY, pem).map(drop))
    }

    pub(super) fn dashboard_token(&self) -> Result<String, BrokerError> {
        let path = self.path(DASHBOARD_TOKEN);
        let written = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(failed("read", &path))?,
        };
        // A header holds nothing else, and the page leaves the same out of what is typed.
        let token: String = written.chars().filter(char::is_ascii_graphic).collect();
        if !token.is_empty() {
            return Ok(token);
        }
        let token = Digest::of(SigningKey::generate().seed()).hex();
        self.write(DASHBOARD_TOKEN, &format!("{token}\n")).map(|_| token)
    }

    pub(super) fn layout(&self) -> Result<Layout, BrokerError> {
        let path = self.path(LAYOUT);
        let json = fs::read(&path).map_err(failed("read", &path))?;
        serde_json::from_slice(&json).map_err(|error| failed("read", &path)(error.into()))
    }

    pub(super) fn write_layout(&self, layout: &Layout) -> Result<(), BrokerError> {
        self.write(LAYOUT, &format!("{:#}\n", serde_json::json!(layout))).map(drop)
    }

    /// Replaces a file, whole or not at all, with one that only its owner can read. Returns its path.
    pub(super) fn write(
        &self,
        name: &str,
        content: &(impl AsRef<[u8]> + ?Sized),
    ) -> Result<PathBuf, BrokerError> {
        let (path, content) = (self.path(name), content.as_ref());
        if fs::read(&path).is_ok_and(|present| present == content) {
            return Ok(path);
        }
        let folder = self.make_folder(name.rsplit_once('/').unwrap_or_default().0)?;
        let replace = || {
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(content)?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(&folder)?.sync_all()
        };
        replace().map_err(failed("write", &path))?;
        Ok(path)
    }
}

fn private_folder(path: &Path) -> Result<(), BrokerError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed("create", path))
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> BrokerError {
    let path = path.to_owned();
    move |source| BrokerError::File { action, path, source }
}
