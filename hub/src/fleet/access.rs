//! Enrolment tokens and users.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atoll_broker_config::{Account, Revocations};
use atoll_protocol::api::{self, Role};
use atoll_protocol::{Assignment, Enrol, Labels, PublicKey, Selector, SourceName, Workspace};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fleet, conflict, done, invalid, not_found};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenRecord {
    pub(crate) workspace: Workspace,
    pub(crate) labels: Labels,
    pub(crate) uses: usize,
    pub(crate) expires: Timestamp,
    /// The keys of the clusters that it has admitted.
    pub(crate) admitted: BTreeSet<PublicKey>,
}

/// It is kept when the user is removed, so that the key stays revoked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserRecord {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) removed: bool,
}

impl Fleet {
    pub(crate) fn create_token(&mut self, request: api::CreateToken) -> Result<(), api::Error> {
        let api::CreateToken { key, workspace, labels, uses, ttl_seconds } = request;
        labels.iter().try_for_each(|(key, value)| Selector::validate_label(key, value)).map_err(invalid)?;
        let expires = self
            .now
            .checked_add(Duration::from_secs(ttl_seconds))
            .map_err(|_| invalid("ttlSeconds is too large"))?;
        let expired = self
            .tables
            .tokens
            .iter()
            .filter(|(_, token)| token.expires <= self.now)
            .map(|(id, _)| id.clone());
        expired.collect::<Vec<_>>().iter().for_each(|id| drop(self.tables.tokens.remove(id)));
        let new = || TokenRecord {
            workspace: workspace.unwrap_or_default(),
            labels,
            uses,
            expires,
            admitted: BTreeSet::new(),
        };
        self.tables.tokens.edit_or(&key, new);
        Ok(())
    }

    pub(crate) fn delete_token(&mut self, id: &PublicKey) -> api::Done {
        match self.tables.tokens.remove(id) {
            Some(_) => done(true, "The token admits no more clusters."),
            None => done(false, "There is no such token."),
        }
    }

    /// Admits a cluster, with the token's labels and no others.
    pub(crate) fn enrol(
        &mut self,
        id: &PublicKey,
        Enrol { name, key }: Enrol,
    ) -> Result<Assignment, api::Error> {
        let token = self.tables.tokens.get(id).filter(|token| self.now < token.expires).cloned();
        let token = token.ok_or_else(|| not_found("the token has expired or was deleted; make another"))?;
        let known = self.tables.clusters.get(&name);
        if known.is_some_and(|known| known.key.as_ref() != Some(&key) || !token.admitted.contains(&key)) {
            return Err(conflict(format!("the name {name} is taken; choose another with --name")));
        }
        if known.is_none() && token.admitted.len() >= token.uses && !token.admitted.contains(&key) {
            return Err(conflict("the token is used up; make another"));
        }
        let record = self.add_cluster(api::AddCluster {
            air_gapped: false,
            name,
            workspace: Some(token.workspace),
            labels: token.labels,
            key: key.clone(),
        })?;
        self.tables.tokens.edit(id).into_iter().for_each(|token| _ = token.admitted.insert(key.clone()));
        Ok(record)
    }

    pub(crate) fn add_user(
        &mut self,
        api::AddUser { name, role, key }: api::AddUser,
    ) -> Result<(), api::Error> {
        name.parse::<SourceName>()
            .map_err(|_| invalid("a user's name is letters, digits, '-', '_' and '.'"))?;
        let user = UserRecord { name, role, removed: false };
        match self
            .tables
            .users
            .iter()
            .find(|(known, other)| **known == key || (other.name == user.name && !other.removed))
        {
            Some(known) if known == (&key, &user) => {}
            Some(_) => {
                return Err(conflict(format!(
                    "user {0} exists; to replace it, first run `atoll user remove {0}`",
                    user.name
                )));
            }
            None => self.tables.users.insert(key, user),
        }
        Ok(())
    }

    pub(crate) fn remove_user(&mut self, name: &str) -> Result<api::Done, api::Error> {
        let namesakes = self.tables.users.iter().filter(|(_, user)| user.name == name);
        let (key, user) = namesakes
            .min_by_key(|(_, user)| user.removed)
            .ok_or_else(|| not_found(format!("there is no user {name}")))?;
        let (key, changed) = (key.clone(), !user.removed);
        self.tables.users.edit(&key).into_iter().for_each(|user| user.removed = true);
        Ok(done(changed, format!("User {name} is removed.")))
    }

    /// The keys that the brokers must refuse.
    pub(crate) fn revocations(&self) -> BTreeMap<Account, Revocations> {
        let mut revoked = BTreeMap::from([(
            Account::Agents,
            self.tables.departed.values().flatten().cloned().collect::<Revocations>(),
        )]);
        for (key, user) in self.tables.users.iter().filter(|(_, user)| user.removed) {
            revoked.entry(Account::of(user.role)).or_default().insert(key.clone());
        }
        revoked
    }
}
