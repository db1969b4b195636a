//! Unpacks archives in memory, within the limits of a chart.

use std::io::{self, Cursor, Read};

use atoll_protocol::limits;
use bytes::Bytes;
use tar::EntryType;

use super::FetchError;
use super::tree::Tree;

/// The longest tar stream: a chart's content, and room for each file's headers and padding.
pub(super) const TAR_BYTES: usize = limits::BUNDLE_BYTES + limits::BUNDLE_FILES * 2048;

/// What `helm package` makes.
pub(super) const PACKAGE: &str = "tgz";

/// Unpacks an archive whose kind is given by its usual extension.
pub(super) fn unpack(bytes: &[u8], format: &str) -> Result<Tree, FetchError> {
    match format {
        "tgz" | "tar.gz" => untar(flate2::bufread::GzDecoder::new(bytes)),
        "tbz2" | "tar.bz2" => untar(bzip2::bufread::MultiBzDecoder::new(bytes)),
        "txz" | "tar.xz" => {
            let decoder = liblzma::stream::Stream::new_stream_decoder(limits::BUNDLE_BYTES as u64, 0);
            untar(liblzma::bufread::XzDecoder::new_stream(bytes, decoder.map_err(damaged)?))
        }
        "tzst" | "tar.zst" => untar(zstd::Decoder::with_buffer(bytes).map_err(damaged)?),
        "tar" => untar(bytes),
        "zip" => unzip(bytes),
        _ => Err(FetchError::UnknownFormat(format.to_owned())),
    }
}

fn untar(stream: impl Read) -> Result<Tree, FetchError> {
    // The tar reader holds long names in memory and skips unwanted entries, so it gets a bound of its own.
    let mut stream = stream.take(TAR_BYTES as u64);
    let tree = read_entries(&mut stream).and_then(|tree| {
        // A compressor's checksum comes after the last entry, and is checked only if it is read.
        io::copy(&mut stream, &mut io::sink()).map_err(damaged)?;
        Ok(tree)
    });
    if stream.limit() == 0 {
        return Err(FetchError::TooLarge { what: "the unpacked chart", limit: limits::BUNDLE_BYTES });
    }
    tree
}

fn read_entries(stream: impl Read) -> Result<Tree, FetchError> {
    let mut tree = Tree::default();
    for entry in tar::Archive::new(stream).entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let size = entry.size();
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse if !path.ends_with('/') => {
                tree.add_file(&path, size, || read_exactly(entry, size))?;
            }
            EntryType::Symlink => tree.add_link(&path, target)?,
            EntryType::Link => tree.add_hard_link(&path, &target)?,
            _folder_or_device => {}
        }
    }
    Ok(tree)
}

fn unzip(bytes: &[u8]) -> Result<Tree, FetchError> {
    const LINK_BYTES: u64 = 4096;

    let mut tree = Tree::default();
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    for number in 0..archive.len() {
        let entry = archive.by_index(number).map_err(damaged)?;
        let (path, size) = (entry.name().map_err(damaged)?.into_owned(), entry.size());
        if entry.is_symlink() {
            let target = read_exactly(entry, size.min(LINK_BYTES))?;
            tree.add_link(&path, String::from_utf8_lossy(&target).into_owned())?;
        } else if !entry.is_dir() {
            tree.add_file(&path, size, || read_exactly(entry, size))?;
        }
    }
    Ok(tree)
}

/// Reads an entry, which must be as long as it was declared to be.
fn read_exactly(entry: impl Read, size: u64) -> Result<Bytes, FetchError> {
    let mut content = Vec::new();
    entry.take(size + 1).read_to_end(&mut content).map_err(damaged)?;
    if content.len() as u64 != size {
        return Err(damaged("a file is not of its declared size"));
    }
    Ok(content.into())
}

fn damaged(why: impl ToString) -> FetchError {
    FetchError::malformed("the archive", why)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Written field by field, since the tar crate refuses to write an escaping path.
    fn header(kind: EntryType, path: &str, size: u64, target: &str) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        header
    }

    fn tar(path: &str) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header(EntryType::Directory, "./", 0, ""), io::empty()).unwrap();
        archive.append(&header(EntryType::Regular, path, 5, ""), &b"hello"[..]).unwrap();
        archive.into_inner().unwrap()
    }

    fn zip(path: &str) -> Vec<u8> {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(b"hello").unwrap();
        archive.finish().unwrap().into_inner()
    }

    fn every_format(path: &str) -> [(&'static str, Vec<u8>); 6] {
        let all = |encoder: &mut dyn Read| {
            let mut bytes = Vec::new();
            encoder.read_to_end(&mut bytes).unwrap();
            bytes
        };
        let tar = tar(path);
        [
            ("tgz", all(&mut flate2::read::GzEncoder::new(&tar[..], Default::default()))),
            ("tar.bz2", all(&mut bzip2::read::BzEncoder::new(&tar[..], Default::default()))),
            ("tar.xz", all(&mut liblzma::read::XzEncoder::new(&tar[..], 1))),
            ("tar.zst", zstd::encode_all(&tar[..], 1).unwrap()),
            ("tar", tar),
            ("zip", zip(path)),
        ]
    }

    #[test]
    fn every_format_gives_the_same_files() {
        for (format, bytes) in every_format("app/Chart.yaml") {
            let files = unpack(&bytes, format).unwrap().at("app").files().unwrap();
            assert_eq!(files, [("Chart.yaml".into(), "hello".into())].into(), "{format}");
        }
    }

    #[test]
    fn a_path_that_escapes_is_refused_in_every_format() {
        for path in ["../out", "app/../../out", "/out", "app\\..\\..\\out"] {
            for (format, bytes) in every_format(path) {
                assert!(matches!(unpack(&bytes, format), Err(FetchError::Escape(_))), "{path} in {format}");
            }
        }
    }

    #[test]
    fn a_hard_link_is_a_copy_and_cannot_point_outside() {
        let linked = |target| {
            let mut bytes = tar("a");
            bytes.truncate(3 * 512);
            bytes.extend(header(EntryType::Link, "b", 0, target).as_bytes());
            unpack(&bytes, "tar")
        };
        assert_eq!(linked("./a").unwrap().at("").files().unwrap()["b"], "hello");
        assert!(matches!(linked("../a"), Err(FetchError::Escape(_))));
    }

    #[test]
    fn a_cut_or_altered_archive_is_refused() {
        let [(_, mut tgz), ..] = every_format("app/Chart.yaml");
        assert!(matches!(unpack(&tar("a")[..2 * 512 + 3], "tar"), Err(FetchError::Malformed { .. })));
        let checksum = tgz.len() - 8;
        tgz[checksum] ^= 1;
        assert!(matches!(unpack(&tgz, "tgz"), Err(FetchError::Malformed { .. })));
    }

    #[test]
    fn an_archive_past_a_limit_is_refused() {
        let huge = header(EntryType::Regular, "huge", limits::BUNDLE_BYTES as u64 + 1, "");
        let error = unpack(huge.as_bytes(), "tar").unwrap_err();
        assert_eq!(error.to_string(), "the unpacked chart is larger than the limit of 256 MiB");

        let endless = header(EntryType::Fifo, "skipped", 1 << 32, "");
        assert!(matches!(untar(endless.as_bytes().chain(io::repeat(0))), Err(FetchError::TooLarge { .. })));

        let many = |count| header(EntryType::Regular, "a", 0, "").as_bytes().repeat(count);
        assert!(unpack(&many(limits::BUNDLE_FILES), "tar").is_ok());
        assert!(matches!(unpack(&many(limits::BUNDLE_FILES + 1), "tar"), Err(FetchError::TooManyFiles)));
    }
}
