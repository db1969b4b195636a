//! NATS's flavour of JSON Web Token: claims about one key, signed by another.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// What a token says.
pub(crate) struct Claims<'a> {
    /// The public key that it is about.
    pub(crate) subject: &'a str,
    pub(crate) name: &'a str,
    /// Stands in for the time of issue. Of two tokens for an account the broker keeps the later, and a
    /// count orders them without trusting a clock.
    pub(crate) edition: usize,
    /// The part that is particular to NATS.
    pub(crate) nats: Value,
}

impl Claims<'_> {
    /// The token. It never expires: a site that was off for a year must be able to reconnect.
    pub(crate) fn sign(mut self, issuer: &KeyPair) -> String {
        self.nats["version"] = 2.into();
        let mut claims = json!({
            "iat": self.edition + 1,
            "iss": issuer.public_key(),
            "name": self.name,
            "nats": self.nats,
            "sub": self.subject,
        });
        claims["jti"] = hex::encode_upper(Sha256::digest(claims.to_string())).into();
        let header = json!({"alg": "ed25519-nkey", "typ": "JWT"});
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = issuer.sign(signed.as_bytes()).expect("an issuer has a seed");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }
}

/// The claims of a token, if `issuer` signed it.
pub(crate) fn open(token: &str, issuer: &KeyPair) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    issuer.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let (_header, claims) = signed.split_once('.')?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
}
