//! What a download is expected to hash to.

use std::fmt;
use std::str::FromStr;

use atoll_protocol::Digest;
use sha2::Digest as _;

use super::FetchError;

/// Written `<algorithm>:<hex>`. Bare hex digits give their algorithm by their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Checksum {
    Md5([u8; 16]),
    Sha1([u8; 20]),
    Sha256([u8; 32]),
    Sha512([u8; 64]),
}

impl Checksum {
    pub(super) fn verify(&self, bytes: &[u8]) -> Result<(), FetchError> {
        let actual = match self {
            Self::Md5(_) => Self::Md5(md5::Md5::digest(bytes).into()),
            Self::Sha1(_) => Self::Sha1(sha1::Sha1::digest(bytes).into()),
            Self::Sha256(_) => Self::Sha256(sha2::Sha256::digest(bytes).into()),
            Self::Sha512(_) => Self::Sha512(sha2::Sha512::digest(bytes).into()),
        };
        // The actual sum is left out of the message: an error page hashes differently each time.
        if actual == *self { Ok(()) } else { Err(FetchError::Mismatch(self.to_string())) }
    }

    /// The name of the content in the cache, which knows SHA-256 alone.
    pub(super) fn digest(&self) -> Option<Digest> {
        if let Self::Sha256(sum) = *self { Some(sum.into()) } else { None }
    }

    fn parts(&self) -> (&'static str, &[u8]) {
        match self {
            Self::Md5(sum) => ("md5", sum),
            Self::Sha1(sum) => ("sha1", sum),
            Self::Sha256(sum) => ("sha256", sum),
            Self::Sha512(sum) => ("sha512", sum),
        }
    }
}

impl FromStr for Checksum {
    type Err = FetchError;

    fn from_str(text: &str) -> Result<Self, FetchError> {
        let (algorithm, digits) = text.split_once(':').unwrap_or(("", text));
        let sum = hex::decode(digits).unwrap_or_default();
        let sum = sum.as_slice();
        (sum.try_into().map(Self::Md5))
            .or_else(|_| sum.try_into().map(Self::Sha1))
            .or_else(|_| sum.try_into().map(Self::Sha256))
            .or_else(|_| sum.try_into().map(Self::Sha512))
            .ok()
            .filter(|checksum| algorithm.is_empty() || algorithm.eq_ignore_ascii_case(checksum.parts().0))
            .ok_or_else(|| FetchError::InvalidChecksum(text.to_owned()))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (algorithm, sum) = self.parts();
        write!(f, "{algorithm}:{}", hex::encode(sum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_algorithm_accepts_its_own_content_only() {
        let sums_of_abc = [
            "md5:900150983cd24fb0d6963f7d28e17f72",
            "SHA1:A9993E364706816ABA3E25717850C26C9CD0D89D",
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
                2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
        ];
        for text in sums_of_abc {
            let checksum: Checksum = text.parse().unwrap();
            assert!(checksum.verify(b"abc").is_ok(), "{text}");
            assert!(checksum.verify(b"abd").is_err(), "{text}");
        }
        for text in ["", "sha256:", "sha256:900150983cd24fb0d6963f7d28e17f72", "crc32:352441c2"] {
            assert!(text.parse::<Checksum>().is_err(), "{text}");
        }
    }
}
