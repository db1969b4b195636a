//! The operators' API: a NATS micro service named `atoll`, with JSON on `atoll.api.<noun>.<verb>`.
//!
//! - An empty body stands for `{}`. An unknown field is refused, so a misspelt filter widens nothing.
//! - `workspace` may be left out. A list then covers all workspaces; a name is looked up in all of
//!   them, and must be unique or in the default one.
//! - A long list comes in [`Page`]s, each well below NATS's message limit.
//! - A failure sets the service error headers, and has an [`Error`] for a body.
//! - A repeated request is harmless, and a change is stored before it is acknowledged.

mod access;
mod blob;
mod cluster;
mod package;
mod resource;
mod rollout;
mod source;
mod status;
mod summary;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::access::*;
pub use self::blob::*;
pub use self::cluster::*;
pub use self::package::*;
pub use self::resource::*;
pub use self::rollout::*;
pub use self::source::*;
pub use self::status::*;
pub use self::summary::*;
use crate::PublicKey;
use crate::codec::is_default;
use crate::event::{Event, Filter};

/// The micro service's name.
pub const SERVICE: &str = "atoll";

/// The body of a request to one endpoint.
pub trait Request: Serialize + DeserializeOwned {
    /// Where it is sent.
    const SUBJECT: &'static str;
    /// The body of a successful reply.
    type Reply: Serialize + DeserializeOwned;
}

/// A request whose reply is a [`Page`].
pub trait Listing: Request<Reply = Page<Self::Item>> {
    /// What is listed.
    type Item;

    /// Asks for the page that follows the one whose [`Page::next`] this is.
    fn continue_after(&mut self, next: String);
}

macro_rules! endpoints {
    ($($name:literal: $request:ident => $reply:ty,)* ; $($list:literal: $listing:ident => [$item:ty],)*) => {
        $(impl Request for $request {
            const SUBJECT: &'static str = concat!("atoll.api.", $name);
            type Reply = $reply;
        })*
        $(impl Request for $listing {
            const SUBJECT: &'static str = concat!("atoll.api.", $list);
            type Reply = Page<$item>;
        }
        impl Listing for $listing {
            type Item = $item;

            fn continue_after(&mut self, next: String) {
                self.after = Some(next);
            }
        })*

        /// The subject of every endpoint.
        pub const SUBJECTS: &[&str] = &[$($request::SUBJECT,)* $($listing::SUBJECT,)*];
    };
}

endpoints! {
    "hub.get": GetHub => Hub,
    "status.get": GetStatus => FleetStatus,
    "status.summary": GetSummary => Summary,
    "cluster.add": AddCluster => Enrolment,
    "cluster.label": LabelCluster => Relabelled,
    "cluster.remove": RemoveCluster => Done,
    "cluster.revoke": RevokeCluster => Done,
    "cluster.rotate": RotateKey => Enrolment,
    "token.create": CreateToken => Login,
    "token.delete": DeleteToken => Done,
    "user.add": AddUser => Login,
    "user.remove": RemoveUser => Done,
    "hub.snapshot": TakeSnapshot => Snapshot,
    "cluster.pause": PauseCluster => Done,
    "cluster.resume": ResumeCluster => Done,
    "source.apply": ApplySource => Applied,
    "source.delete": DeleteSource => Done,
    "source.pause": PauseSource => Done,
    "source.resume": ResumeSource => Done,
    "bundle.pause": PauseBundle => Done,
    "bundle.resume": ResumeBundle => Done,
    "bundle.rollback": RollBack => Done,
    "bundle.resync": Resync => Done,
    "rollout.get": GetRollout => Rollout,
    "rollout.approve": Approve => Done,
    "deployment.explain": Explain => Explained,
    "deployment.delete": DeleteDeployment => Done,
    "resource.apply": ApplyResources => AppliedResources,
    "resource.delete": DeleteResource => Done,
    "blob.check": CheckBlobs => MissingBlobs,
    "blob.put": PutChunk => Done,
    "blob.get": GetChunk => Chunk,
    "cluster.assignment": GetAssignment => crate::Signed<crate::Assignment>,
    "package.sign": SignWaybill => crate::Signed<crate::Waybill>,
    "receipt.apply": ApplyReceipt => Done,
    ;
    "status.why": Why => [Cause],
    "cluster.list": ListClusters => [ClusterInfo],
    "source.list": ListSources => [SourceInfo],
    "source.plan": PlanSource => [Change],
    "bundle.history": History => [ReleaseInfo],
    "resource.list": ListResources => [serde_json::Value],
    "token.list": ListTokens => [TokenInfo],
    "user.list": ListUsers => [UserInfo],
    "event.list": ListEvents => [Event],
}

/// Part of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    /// In a stable order.
    pub items: Vec<T>,
    /// If there is more, send the request again with this as `after`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next: Option<String>,
}

/// The reply to an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {
    /// False if things were so already.
    pub changed: bool,
    /// What happened, in one line.
    pub message: String,
}

/// The body of a failure. The headers `Nats-Service-Error-Code` and `Nats-Service-Error` say the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{error}")]
pub struct Error {
    /// One of this type's constants, which follow HTTP's.
    pub code: u16,
    /// The cause, and what to do next.
    pub error: String,
}

impl Error {
    /// The request is malformed.
    pub const INVALID: u16 = 400;
    /// It names something that does not exist.
    pub const NOT_FOUND: u16 = 404;
    /// It does not fit the present state.
    pub const CONFLICT: u16 = 409;
    /// The hub cannot serve it now. Send it again.
    pub const UNAVAILABLE: u16 = 503;
}

/// Asks for the hub's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GetHub {}

/// A hub's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hub {
    /// Of the program.
    pub version: String,
    /// Signs assignments.
    pub key: PublicKey,
    /// How often agents beat, in milliseconds.
    pub heartbeat_ms: u64,
    /// One change that would uninstall more deployments than this waits for approval.
    pub removal_limit: usize,
    /// Whether drift is healed where a bundle does not say.
    pub correct_drift: bool,
    /// By its clock.
    pub time: jiff::Timestamp,
}

/// Lists retained events, oldest first. A page may be empty though more follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListEvents {
    /// Which ones.
    pub filter: Filter,
    /// No older than this.
    pub since: Option<jiff::Timestamp>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// A selector as `kubectl -l` takes it, which is easier to type than the object.
pub(crate) mod selector_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use crate::Selector;

    pub(crate) fn serialize<S: Serializer>(selector: &Option<Selector>, out: S) -> Result<S::Ok, S::Error> {
        selector.as_ref().map(Selector::to_string).serialize(out)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Selector>, D::Error> {
        Option::<String>::deserialize(input)?.map(|text| text.parse().map_err(D::Error::custom)).transpose()
    }
}
