//! Downloads on disk, named by their SHA-256.
//!
//! Nothing is ever looked up by URL or version, only by a digest that the bundle or the registry has just
//! given. A hit is hashed again, so whatever happens to the disk can cost a download and nothing more.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use atoll_protocol::Digest;
use bytes::Bytes;

use super::checksum::Checksum;
use super::{FetchError, blocking};

const CAPACITY: u64 = 512 << 20;

/// Keeps the downloads that were used last.
#[derive(Clone)]
pub(crate) struct Cache(Option<Folder>);

#[derive(Clone)]
struct Folder {
    path: PathBuf,
    capacity: u64,
}

impl Cache {
    pub(super) fn in_folder(parent: &Path) -> Self {
        Self(Some(Folder { path: parent.join("charts-v1"), capacity: CAPACITY }))
    }

    pub(super) fn disabled() -> Self {
        Self(None)
    }

    /// The content that has this checksum: from the disk if it is there, or else from `download`.
    pub(super) async fn get_or(
        &self,
        checksum: Option<Checksum>,
        download: impl Future<Output = Result<Bytes, FetchError>>,
    ) -> Result<Bytes, FetchError> {
        let Some(checksum) = checksum else { return download.await };
        let digest = checksum.digest();
        if let Some(digest) = digest
            && let Some(bytes) = self.get(digest).await
        {
            return Ok(bytes);
        }
        let bytes = download.await?;
        let bytes = blocking(move || checksum.verify(&bytes).map(|()| bytes)).await?;
        if let Some(digest) = digest {
            self.put(digest, bytes.clone()).await;
        }
        Ok(bytes)
    }

    pub(crate) async fn get(&self, digest: Digest) -> Option<Bytes> {
        let folder = self.0.clone()?;
        blocking(move || folder.read(digest)).await
    }

    pub(crate) async fn put(&self, digest: Digest, bytes: Bytes) {
        let Some(folder) = self.0.clone() else { return };
        blocking(move || {
            if let Err(error) = folder.write(digest, &bytes) {
                tracing::warn!(folder = %folder.path.display(), %error, "cannot cache a download");
            }
        })
        .await;
    }
}

impl Folder {
    /// A file that cannot be read, or is damaged, is a miss. The download then replaces it.
    fn read(&self, digest: Digest) -> Option<Bytes> {
        let file = File::open(self.path.join(digest.hex())).ok()?;
        let mut bytes = Vec::new();
        (&file).take(self.capacity).read_to_end(&mut bytes).ok()?;
        // On a read-only disk this fails, and nothing is evicted there either.
        let _ = file.set_modified(SystemTime::now());
        (Digest::of(&bytes) == digest).then(|| bytes.into())
    }

    fn write(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(bytes)?;
        file.persist(self.path.join(digest.hex()))?.set_modified(SystemTime::now())?;
        self.evict()
    }

    /// Removes the oldest files until the rest fit. What a crash left half written goes the same way.
    fn evict(&self) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.path)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
                Some((metadata.modified().ok()?, metadata.len(), path))
            })
            .collect();
        files.sort();
        let mut kept = 0;
        for (_, size, path) in files.iter().rev() {
            kept += size;
            if kept > self.capacity {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(content: &str) -> Option<Checksum> {
        Digest::of(content).hex().parse().ok()
    }

    async fn fill(cache: &Cache, content: &'static str) {
        assert_eq!(cache.get_or(sum(content), async { Ok(content.into()) }).await.unwrap(), content);
    }

    async fn holds(cache: &Cache, content: &str) -> bool {
        let hit = cache.get_or(sum(content), async { Err(FetchError::NotAChart) }).await;
        hit.inspect(|bytes| assert_eq!(bytes, content)).is_ok()
    }

    #[tokio::test]
    async fn the_entries_used_longest_ago_make_room() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache(Some(Folder { path: dir.path().into(), capacity: 6 }));
        fill(&cache, "one").await;
        fill(&cache, "two").await;
        assert!(holds(&cache, "one").await);
        fill(&cache, "six").await;
        assert!(holds(&cache, "one").await && holds(&cache, "six").await);
        assert!(!holds(&cache, "two").await);
    }

    #[tokio::test]
    async fn a_damaged_wiped_or_unusable_disk_costs_only_a_download() {
        let dir = tempfile::tempdir().unwrap();
        let (cache, folder) = (Cache::in_folder(dir.path()), dir.path().join("charts-v1"));
        fill(&cache, "chart").await;

        fs::write(folder.join(Digest::of("chart").hex()), "other").unwrap();
        assert!(!holds(&cache, "chart").await);
        fill(&cache, "chart").await;
        assert!(holds(&cache, "chart").await);

        fs::remove_dir_all(&folder).unwrap();
        fs::write(&folder, "a file where the folder belongs").unwrap();
        fill(&cache, "chart").await;
    }

    #[tokio::test]
    async fn a_download_with_another_checksum_is_refused() {
        let refused = Cache::disabled().get_or(sum("chart"), async { Ok("other".into()) }).await;
        assert!(matches!(refused, Err(FetchError::Mismatch(_))));
    }
}
