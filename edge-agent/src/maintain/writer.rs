//! Writing one object, without ever taking what is someone else's.

use std::sync::Arc;

use atoll_protocol::spec::Policy;
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Fault, Kind, Mode, Sighting, found};
use crate::drift;
use crate::manifest::{Object, ObjectId};
use crate::ownership::{self, Claimant, HOUSEKEEPER, Owner};
use crate::revision::Header;
use crate::site::Site;

/// How often a write starts again because the object changed under it.
const ATTEMPTS: usize = 8;

/// A bundle's hand on the cluster. It reads as the agent, and writes as the bundle's account.
pub(crate) struct Writer {
    pub(crate) site: Arc<Site>,
    pub(crate) claimant: Claimant,
    pub(crate) policy: Policy,
    pub(crate) acting: Cluster,
}

/// What a bundle may do with an object that it lists.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Claim {
    Absent,
    Ours,
    /// No bundle holds it, or the one that does has given it up.
    Free,
    Foreign(Owner),
}

/// Whether a write may take an object from another owner.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Taking {
    Never,
    IfAllowed,
}

impl Writer {
    pub(crate) fn new(site: Arc<Site>, claimant: Claimant, policy: Policy, user: Option<&str>) -> Self {
        Self { acting: site.cluster.acting_as(user), site, claimant, policy }
    }

    /// For a stored revision.
    pub(crate) fn of(site: &Arc<Site>, bundle: &atoll_protocol::BundleName, header: Option<&Header>) -> Self {
        let release = header.map(|header| header.release.clone()).unwrap_or_default();
        let policy = header.map(|header| header.policy.clone()).unwrap_or_default();
        let user = header.and_then(|header| header.user.as_deref());
        Self::new(site.clone(), Claimant { bundle: bundle.clone(), release }, policy, user)
    }

    pub(crate) fn claim(&self, id: &ObjectId, seen: &Sighting) -> Claim {
        match seen.found.as_ref().map(|found| self.claimant.owner_of(&found.marks)) {
            None => Claim::Absent,
            Some(Owner::Us) => Claim::Ours,
            Some(Owner::Vacant) => Claim::Free,
            Some(Owner::Bundle(bundle)) if self.site.board.borrow().offers(&bundle, id) => Claim::Free,
            Some(owner) => Claim::Foreign(owner),
        }
    }

    /// Makes an object as its manifest says, and returns it. `None` means that it is someone else's.
    ///
    /// An object that exists is written at the version whose owner was checked.
    pub(super) async fn put(
        &self,
        object: &Object,
        seen: &Sighting,
        taking: Taking,
    ) -> Result<Option<Value>, ApiError> {
        let may_take = taking == Taking::IfAllowed && self.policy.take_ownership;
        let is_barred =
            |seen: &Sighting| matches!(self.claim(&object.id(), seen), Claim::Foreign(_)) && !may_take;
        if is_barred(seen) {
            return Ok(None);
        }
        let mut attempt = 1;
        loop {
            let outline = self.outline(object, seen).filter(|_| attempt == 1);
            let is_outline = outline.is_some();
            let live = if is_outline || (attempt == 1 && seen.found.is_none()) {
                outline
            } else {
                self.site.cluster.live(object).await?
            };
            let written = match live {
                Some(live) if !is_outline && is_barred(&Sighting::of(&live)) => return Ok(None),
                Some(live) => self.overwrite(object, live).await,
                // Without force, a rival that got there first makes this a conflict.
                None => {
                    self.acting
                        .apply(&self.conceded(object, None).await?, &self.claimant.manager(), Mode::Polite)
                        .await
                }
            };
            match written {
                Err(error) if error.fault == Fault::Conflict && attempt < ATTEMPTS => attempt += 1,
                written => return written.map(Some),
            }
        }
    }

    /// Takes an object of the bundle's own release in place, if it exists and nobody else has taken it.
    pub(crate) async fn adopt(&self, object: &Object) -> Result<(), ApiError> {
        let Some(seen) = self.site.cluster.live(object).await?.as_ref().map(Sighting::of) else {
            return Ok(());
        };
        let is_anothers = matches!(self.claim(&object.id(), &seen), Claim::Foreign(owner) if owner != Owner::Unknown && owner != Owner::Helm(self.claimant.release.clone()));
        let policy = Policy { take_ownership: !is_anothers, force: false, ..self.policy.clone() };
        let taker = Self {
            site: self.site.clone(),
            claimant: self.claimant.clone(),
            policy,
            acting: self.acting.clone(),
        };
        taker.put(object, &seen, Taking::IfAllowed).await.map(drop)
    }

    /// Asks the API server whether it would take [`Writer::put`].
    pub(crate) async fn rehearse(&self, object: &Object, seen: &Sighting) -> Result<(), ApiError> {
        let needs_live = seen.found.is_some() && self.outline(object, seen).is_none();
        let live = if needs_live { self.site.cluster.live(object).await? } else { None };
        self.dry_run(object, live.as_ref()).await.map(drop)
    }

    /// What the object would become.
    pub(crate) async fn dry_run(&self, object: &Object, live: Option<&Value>) -> Result<Value, ApiError> {
        let mut desired = self.conceded(object, live).await?;
        let recreates = live.is_some_and(|live| switches_to_recreate(object, live));
        if recreates {
            desired.value_mut()["spec"]["strategy"]["type"] = "RollingUpdate".into();
        }
        let mut result = self.acting.apply(&desired, &self.claimant.manager(), Mode::DryRun).await?;
        if recreates {
            result["spec"]["strategy"] = json!({"type": "Recreate"});
        }
        Ok(result)
    }

    /// What can stand in for the live object, where a write depends on nothing of it but its identity.
    fn outline(&self, object: &Object, seen: &Sighting) -> Option<Value> {
        let found = seen.found.as_ref().filter(|found| found.has_one_applier && seen.version > 0)?;
        let is_plain = !self.policy.force
            && !is_recreated(object)
            && !drift::heeds_live(object, &self.policy.compare_patches);
        (is_plain && self.claim(&object.id(), seen) == Claim::Ours)
            .then(|| json!({"metadata": {"uid": found.uid, "resourceVersion": seen.version.to_string()}}))
    }

    async fn overwrite(&self, object: &Object, mut live: Value) -> Result<Value, ApiError> {
        let (id, manager) = (object.id(), self.claimant.manager());
        let desired = self.conceded(object, Some(&live)).await?;
        if self.policy.force {
            let mut whole = pinned(&desired, &live);
            // A replacement would reset a count that was left to an autoscaler.
            if let (Some(_), Some(count)) =
                (object.value().pointer("/spec/replicas"), live.pointer("/spec/replicas"))
                && desired.value().pointer("/spec/replicas").is_none()
            {
                whole.value_mut()["spec"]["replicas"] = count.clone();
            }
            live = self.acting.replace(&whole, &manager).await?;
        } else if switches_to_recreate(object, &live) {
            let strategy = json!({"type": "Recreate", "rollingUpdate": null});
            let patch = json!({"metadata": identity(&live), "spec": {"strategy": strategy}});
            live = self.acting.merge(&id, &patch, &manager).await?;
        }
        if let Some(fields) =
            drift::absorb(&live["metadata"]["managedFields"], ownership::is_release_manager, &manager)
        {
            let mut metadata = identity(&live);
            metadata["managedFields"] = fields;
            live = self.acting.merge(&id, &json!({"metadata": metadata}), HOUSEKEEPER).await?;
        }
        self.acting.apply(&pinned(&desired, &live), &manager, Mode::Forced).await
    }

    async fn conceded(&self, object: &Object, live: Option<&Value>) -> Result<Object, ApiError> {
        let autoscaled = match (object.value().pointer("/spec/replicas"), live) {
            (Some(ours), Some(live)) if *ours != live["spec"]["replicas"] => {
                self.is_autoscaled(object).await?
            }
            _ => false,
        };
        Ok(drift::concede(object, live, &self.policy.compare_patches, autoscaled))
    }

    async fn is_autoscaled(&self, object: &Object) -> Result<bool, ApiError> {
        let Some(namespace) = object.namespace() else { return Ok(false) };
        let kind = Kind { group: "autoscaling".to_owned(), name: "HorizontalPodAutoscaler".to_owned() };
        let autoscalers = found(self.site.cluster.list(&kind, namespace).await)?.unwrap_or_default();
        let mut targets = autoscalers.iter().map(|autoscaler| &autoscaler["spec"]["scaleTargetRef"]);
        Ok(targets.any(|target| target["kind"] == object.kind() && target["name"] == object.name()))
    }
}

/// The fields that make a write fail unless the object is still the one that was read.
fn identity(live: &Value) -> Value {
    json!({"uid": live["metadata"]["uid"], "resourceVersion": live["metadata"]["resourceVersion"]})
}

fn pinned(object: &Object, live: &Value) -> Object {
    let mut pinned = object.clone();
    json_patch::merge(&mut pinned.value_mut()["metadata"], &identity(live));
    pinned
}

/// No apply can drop a `rollingUpdate` that was defaulted, and `Recreate` is refused beside one.
fn switches_to_recreate(object: &Object, live: &Value) -> bool {
    is_recreated(object) && live["spec"]["strategy"]["rollingUpdate"].is_object()
}

fn is_recreated(object: &Object) -> bool {
    (object.group(), object.kind()) == ("apps", "Deployment")
        && object.value()["spec"]["strategy"]["type"] == "Recreate"
}
