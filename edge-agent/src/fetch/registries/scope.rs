//! Which addresses a setting applies to.

/// A host and perhaps a path, written so that all spellings of one place are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fetch) struct Scope(String);

impl Scope {
    /// Takes a URL, a Git address, or a host with or without a port and a path.
    pub(in crate::fetch) fn of(address: &str) -> Self {
        let address = address.trim();
        // The parser that makes the request also decides whose credentials go with it.
        let address = match url::Url::parse(address) {
            Ok(url) if url.has_host() => url[url::Position::BeforeHost..url::Position::AfterPath].to_owned(),
            _ => {
                match address.split_once(':').and_then(|(login, path)| Some((login.split_once('@')?.1, path)))
                {
                    Some((host, path)) => format!("{host}/{}", path.trim_start_matches('/')),
                    None => address.to_owned(),
                }
            }
        };
        let (host, path) = address.split_once('/').unwrap_or((&address, ""));
        let host = host.to_ascii_lowercase();
        let host = [":443", ":80", ":22"].iter().find_map(|port| host.strip_suffix(port)).unwrap_or(&host);
        let host =
            if matches!(host, "index.docker.io" | "registry-1.docker.io") { "docker.io" } else { host };
        // `docker login` writes the version of the API after some hosts.
        match path.trim_end_matches('/') {
            "" | "v1" | "v2" => Self(host.to_owned()),
            path => Self(format!("{host}/{path}")),
        }
    }

    pub(in crate::fetch) fn host(&self) -> Self {
        Self(self.0.split('/').next().unwrap_or_default().to_owned())
    }

    /// Whether `other` is this place or lies below it.
    pub(in crate::fetch) fn covers(&self, other: &Self) -> bool {
        other.0.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_covers_its_own_host_port_and_folder_and_no_look_alike() {
        let covers = |setting, address| Scope::of(setting).covers(&Scope::of(address));
        assert!(covers("R.example\n", "https://me:pw@r.example:443/a.tgz?x=y"));
        assert!(covers("r.example:5000", "oci://r.example:5000/team/app"));
        assert!(covers("https://r.example/team/", "git@r.example:team/app.git"));
        assert!(covers("https://index.docker.io/v1/", "registry-1.docker.io/team/app"));

        for address in [
            "https://r.example.other.example/team",
            "https://r.example:5000/team",
            "https://r.example@other.example/team",
            "https://other.example\\@r.example/team",
            "https://r.example/teams",
            "https://r.example/team/../other",
        ] {
            assert!(!covers("r.example/team", address), "{address}");
        }
    }
}
