//! `atoll decode`.

use std::path::Path;

use atoll_protocol::{
    Assignment, Beat, BeatReply, Blob, Document, Report, Signed, SignedError, Spec, causes,
};
use serde_json::{Value, json};

use super::{Session, argument};
use crate::error::Error;
use crate::output::{Format, data};

/// Print a wire message from stdin as JSON
///
/// It reads assignments, statuses, heartbeats, and specs that fit in one chunk. JSON passes through.
/// A signature is checked against the key that the message names, which is shown as signedBy.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  nats sub 'atoll.assign.*.prod.>' --translate 'atoll decode'
  cat message.bin | atoll decode")]
pub(super) struct Decode {}

impl Decode {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let message = decode(&argument::read(Path::new("-")).await?)?;
        let write = if session.output.format == Format::Yaml { data::yaml } else { data::json };
        Ok(session.output.data(&write(&message))?)
    }
}

fn decode(bytes: &[u8]) -> Result<Value, Error> {
    match signed::<Assignment>(bytes).or_else(|_| signed::<Report>(bytes)) {
        Ok(document) => Ok(document),
        Err(SignedError::Malformed(_)) => unsigned(bytes).ok_or_else(|| {
            Error::advised(
                format!("the {} bytes on stdin are not a whole Atoll message", bytes.len()),
                "give it one message's body, as `nats sub SUBJECT --translate 'atoll decode'` does",
            )
        }),
        Err(error) => Err(Error::failed(causes(&error))),
    }
}

fn signed<T: Document>(bytes: &[u8]) -> Result<Value, SignedError> {
    let signed = Signed::<T>::from_bytes(bytes)?;
    let mut document = json!(signed.inspect()?);
    document["kind"] = T::KIND.into();
    document["signedBy"] = signed.key_id().as_str().into();
    Ok(document)
}

fn unsigned(bytes: &[u8]) -> Option<Value> {
    let spec = || {
        let spec: Spec = Blob::of_bytes(bytes.to_vec().into()).unpack().ok()?;
        // Every field has a default, so any other blob reads as an empty spec.
        (spec != Spec::default()).then(|| json!(spec))
    };
    (serde_json::from_slice(bytes).ok())
        .or_else(|| atoll_protocol::decode(bytes).ok().map(|beat: Beat| json!(beat)))
        .or_else(|| atoll_protocol::decode(bytes).ok().map(|reply: BeatReply| json!(reply)))
        .or_else(spec)
}

#[cfg(test)]
mod tests {
    use atoll_protocol::{Generation, SigningKey, Status, encode};

    use super::*;

    fn report(key: &SigningKey) -> Vec<u8> {
        let (cluster, status) = ("oslo".parse().unwrap(), Status::default());
        Signed::new(&Report { cluster, counter: 7, status, heals: Default::default() }, key).to_bytes().into()
    }

    #[test]
    fn a_signed_message_shows_its_kind_its_author_and_its_body() {
        let key = SigningKey::generate();
        let expected = json!({
            "kind": "report", "signedBy": key.public(), "cluster": "oslo", "counter": 7,
            "status": {"generation": 0, "bundles": {}},
        });
        assert_eq!(decode(&report(&key)).unwrap(), expected);
    }

    #[test]
    fn an_altered_message_is_not_shown() {
        let mut bytes = report(&SigningKey::generate());
        *bytes.last_mut().unwrap() ^= 1;
        assert_eq!(decode(&bytes).unwrap_err().to_string(), "the message does not match its signature");
    }

    #[test]
    fn beats_specs_and_json_are_read_and_anything_else_is_refused() {
        let beat = Beat { status: atoll_protocol::Digest::of(""), generation: Generation(3), record: None };
        assert_eq!(decode(&encode(&beat)).unwrap()["generation"], 3);
        let mut spec = Spec::default();
        spec.content.namespace = "shop".to_owned();
        assert_eq!(decode(Blob::pack(&spec).bytes()).unwrap()["content"]["namespace"], "shop");
        assert_eq!(decode(b"{\"id\": 1}").unwrap(), json!({"id": 1}));
        for other in [&b""[..], b"hello", Blob::pack(&json!({"a.yaml": "x"})).bytes()] {
            assert!(decode(other).unwrap_err().to_string().ends_with("are not a whole Atoll message"));
        }
    }
}
