//! Relative paths as text: separated by `/`, cleaned without asking the disk, and `""` at the top.

/// `path` seen from `base`, without `.` and doubled slashes. It starts with `..` if it leaves the top.
pub(crate) fn join(base: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|&last| last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

pub(crate) fn clean(path: &str) -> String {
    join("", path)
}

pub(crate) fn escapes(clean: &str) -> bool {
    clean == ".." || clean.starts_with("../")
}

/// The folder and the base name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// What is left of `path` below `folder`, if that is where it lies.
pub(crate) fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

/// The folders that hold `path`, outermost first, without the top.
pub(crate) fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

pub(crate) fn shown(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_cleans_and_keeps_a_way_out_visible() {
        assert_eq!(join("a/b", "./../c//d/"), "a/c/d");
        assert_eq!(join("a", ".."), "");
        assert_eq!(join("a", "../../../b"), "../../b");
        assert!(escapes("../b") && !escapes("..b"));
    }
}
