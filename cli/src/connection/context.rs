//! The contexts that `nats context add` saves.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

/// The settings of a context that can reach a hub, whose broker knows users by credentials alone.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    #[serde(deserialize_with = "unless_empty")]
    pub(super) url: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub(super) creds: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub(super) ca: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub(super) cert: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub(super) key: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub(super) inbox_prefix: Option<String>,
    pub(super) tls_first: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ContextError {
    #[error("there is no NATS context {0:?}; `nats context ls` lists them")]
    Unknown(String),
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} is not a NATS context", path.display())]
    Malformed { path: PathBuf, source: serde_json::Error },
}

/// The folders that the NATS CLI reads from.
pub(super) struct Folders {
    home: PathBuf,
    config: PathBuf,
}

impl Folders {
    pub(super) fn of_user() -> Self {
        let home = std::env::home_dir().unwrap_or_default();
        let config = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        Self { config: config.map_or_else(|| home.join(".config"), PathBuf::from), home }
    }

    /// The named context, else the selected one, else an empty one. A name may also be a file's path.
    pub(super) fn context(&self, name: Option<&str>) -> Result<Context, ContextError> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => read(&self.config.join("nats/context.txt"))?.unwrap_or_default().trim().to_owned(),
        };
        if name.is_empty() {
            return Ok(Context::default());
        }
        let saved = self.config.join(format!("nats/context/{name}.json"));
        let path = if Path::new(&name).is_file() && !saved.is_file() { PathBuf::from(&name) } else { saved };
        let text = read(&path)?.ok_or(ContextError::Unknown(name))?;
        let mut context: Context =
            serde_json::from_str(&text).map_err(|source| ContextError::Malformed { path, source })?;
        for path in [&mut context.creds, &mut context.ca, &mut context.cert, &mut context.key] {
            *path = path.as_deref().map(|path| self.expand(path));
        }
        Ok(context)
    }

    fn expand(&self, path: &Path) -> PathBuf {
        let below_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok());
        below_home.map_or_else(|| path.to_owned(), |rest| self.home.join(rest))
    }
}

fn read(path: &Path) -> Result<Option<String>, ContextError> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(ContextError::Unreadable { path: path.to_owned(), source }),
    }
}

/// The NATS CLI saves a setting that is not set as `""`.
fn unless_empty<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()).map(T::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selected_context_is_read_with_its_paths_expanded() {
        let home = tempfile::tempdir().unwrap();
        let folders = Folders { home: home.path().to_owned(), config: home.path().join(".config") };
        assert_eq!(folders.context(None).unwrap(), Context::default());

        let nats = folders.config.join("nats");
        std::fs::create_dir_all(nats.join("context")).unwrap();
        std::fs::write(nats.join("context.txt"), "prod\r\n").unwrap();
        let saved = r#"{"url": "nats://hub.example", "creds": "~/a.creds", "ca": "", "token": ""}"#;
        std::fs::write(nats.join("context/prod.json"), format!("\u{feff}{saved}")).unwrap();
        let (url, creds) = (Some("nats://hub.example".to_owned()), Some(home.path().join("a.creds")));
        assert_eq!(folders.context(None).unwrap(), Context { url, creds, ..Context::default() });
        assert!(matches!(folders.context(Some("dev")), Err(ContextError::Unknown(name)) if name == "dev"));
    }
}
