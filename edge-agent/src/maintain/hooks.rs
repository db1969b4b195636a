//! Helm's hooks: one at a time, each to its end, and none twice after a crash.

use atoll_protocol::status::Stage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::apply::Unfinished;
use super::{Claim, Writer};
use crate::cluster::{ApiError, Mode, Sighting};
use crate::manifest::{DeletePolicy, Hook, HookEvent, Manifests};
use crate::ownership::{HOUSEKEEPER, Owner};
use crate::readiness;
use crate::resolve::Setback;

/// Tells the object that one run of a hook made from those of earlier runs.
const RUN: &str = "atoll/hook-run";

/// A place in the hooks of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// How many have finished.
    done: usize,
    /// The next one has been created.
    started: bool,
}

/// The hooks of one event, in one rollout or removal.
pub(crate) struct Run<'a> {
    writer: &'a Writer,
    hooks: Vec<&'a Hook>,
    event: HookEvent,
    id: String,
}

impl<'a> Run<'a> {
    /// `attempt` must differ from that of every earlier run of this event.
    pub(crate) fn new(
        writer: &'a Writer,
        manifests: &'a Manifests,
        event: HookEvent,
        attempt: impl std::fmt::Display,
    ) -> Self {
        let id = format!("{}/{attempt}/{}", writer.claimant.bundle, event.as_str());
        Self { writer, hooks: manifests.hooks_for(event).collect(), event, id }
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.hooks.is_empty()
    }

    /// Takes one step, and returns the place to store before the next. `None` means that all have succeeded.
    pub(crate) async fn advance(&self, cursor: Cursor) -> Result<Option<Cursor>, Unfinished> {
        let Some(hook) = self.hooks.get(cursor.done) else {
            return self.clean_up(&self.hooks, DeletePolicy::Succeeded).await.map(|()| None);
        };
        let live =
            self.writer.site.cluster.live(&hook.object).await.map_err(|error| self.refused(hook, &error))?;
        let outcome = match live {
            Some(live) if self.made(&live) => match readiness::finished(&live) {
                Some(outcome) => outcome,
                None if cursor.started => return Err(Unfinished::Waiting(self.name(hook))),
                None => return Ok(Some(Cursor { started: true, ..cursor })),
            },
            live if !cursor.started => {
                return self.start(hook, live).await.map(|()| Some(Cursor { started: true, ..cursor }));
            }
            // The cluster cleans such a Job up by itself, and takes its outcome along.
            _ if !hook.object.value()["spec"]["ttlSecondsAfterFinished"].is_null() => Ok(()),
            _ => Err("it was deleted before it finished".to_owned()),
        };
        let Err(why) = outcome else { return Ok(Some(Cursor { done: cursor.done + 1, started: false })) };
        self.clean_up(&self.hooks[..cursor.done], DeletePolicy::Succeeded).await?;
        self.clean_up(&[hook], DeletePolicy::Failed).await?;
        Err(Unfinished::Setback(Setback::lasting(Stage::Hook, format!("{} failed: {why}", self.name(hook)))))
    }

    async fn start(&self, hook: &Hook, live: Option<Value>) -> Result<(), Unfinished> {
        let (id, cluster) = (hook.object.id(), &self.writer.acting);
        if let Some(seen) = live.as_ref().map(Sighting::of) {
            if let Claim::Foreign(Owner::Bundle(owner)) = self.writer.claim(&id, &seen) {
                let message = format!("{} is not owned by us but by {owner}", self.name(hook));
                return Err(Unfinished::Setback(Setback::lasting(Stage::Hook, message)));
            }
            if is_deleted(hook, DeletePolicy::BeforeCreation) {
                cluster.delete(&id, &seen).await.map_err(|error| self.refused(hook, &error))?;
                return Err(Unfinished::Waiting(format!(
                    "the last run of {} to be deleted",
                    self.name(hook)
                )));
            }
        }
        let mut object = hook.object.clone();
        object.annotate(RUN, &self.id);
        cluster
            .apply(&object, HOUSEKEEPER, Mode::Forced)
            .await
            .map(drop)
            .map_err(|error| self.refused(hook, &error))
    }

    async fn clean_up(&self, hooks: &[&Hook], policy: DeletePolicy) -> Result<(), Unfinished> {
        for hook in hooks.iter().rev() {
            let delete = async {
                match self.writer.site.cluster.live(&hook.object).await? {
                    // Its controller may still be writing to it, so only its identity is insisted on.
                    Some(live) if self.made(&live) => {
                        self.writer
                            .acting
                            .delete(&hook.object.id(), &Sighting { version: 0, ..Sighting::of(&live) })
                            .await
                    }
                    _ => Ok(()),
                }
            };
            if is_deleted(hook, policy) {
                delete.await.map_err(|error| self.refused(hook, &error))?;
            }
        }
        Ok(())
    }

    fn made(&self, live: &Value) -> bool {
        live["metadata"]["annotations"][RUN] == self.id
    }

    fn name(&self, hook: &Hook) -> String {
        format!("the {} hook {}", self.event.as_str(), hook.object.id())
    }

    fn refused(&self, hook: &Hook, error: &ApiError) -> Unfinished {
        Unfinished::refused(Stage::Hook, format!("run {}", self.name(hook)), error)
    }
}

/// Helm never deletes a CRD, since its objects would go with it.
fn is_deleted(hook: &Hook, policy: DeletePolicy) -> bool {
    hook.delete.contains(&policy) && !hook.object.is_crd()
}
