//! Who else may reach a hub: enrolment tokens and users. Private keys are made by the caller, and never sent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BlobRef, Labels, PublicKey, Tls, Workspace};

/// Makes a key into an enrolment token.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CreateToken {
    /// The public half of its key.
    pub key: PublicKey,
    /// Where its clusters go.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The labels that its clusters get.
    #[serde(default)]
    pub labels: Labels,
    /// How many clusters it admits.
    pub uses: usize,
    /// For how long.
    pub ttl_seconds: u64,
}

/// What a key needs to log in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// Its NATS user.
    pub jwt: String,
    /// How to trust the brokers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The key that signs assignments.
    pub hub_key: PublicKey,
}

/// Lists the tokens that have not expired.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ListTokens {
    /// The last page's `next`.
    pub after: Option<String>,
}

/// A token, without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenInfo {
    /// Names it.
    pub id: PublicKey,
    /// Where its clusters go.
    pub workspace: Workspace,
    /// The labels that its clusters get.
    pub labels: Labels,
    /// How many more clusters it admits.
    pub uses_left: usize,
    /// When it stops working.
    pub expires: Timestamp,
}

/// Ends a token early. The clusters that it admitted stay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteToken {
    /// As [`TokenInfo`] gives it.
    pub id: PublicKey,
}

/// What a user may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Everything.
    Admin,
    /// Read status, rollouts and events. It changes nothing and sees no values.
    Viewer,
    /// Read events.
    Subscriber,
}

/// Gives a key a role.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddUser {
    /// Unique on the hub.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// The public half of its key.
    pub key: PublicKey,
}

/// Lists the users that [`AddUser`] has added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ListUsers {
    /// The last page's `next`.
    pub after: Option<String>,
}

/// A user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserInfo {
    /// Its name.
    pub name: String,
    /// What it may do.
    pub role: Role,
}

/// Cuts a user off at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoveUser {
    /// Its name.
    pub name: String,
}

/// Has the hub pack its state as it is at one moment. The blobs can be downloaded for an hour.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakeSnapshot {}

/// All that a hub stores, but for its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Its records, Secrets included.
    pub records: BlobRef,
    /// A list of the [`BlobRef`]s of the files that they name.
    pub files: BlobRef,
}
