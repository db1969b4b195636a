//! Uninstalls a bundle, once: when its record is gone, nothing remembers what it had.

use atoll_protocol::Generation;
use atoll_protocol::status::{Failure, Stage};

use super::record::{Removal, RemovalStep};
use super::rollout::advance;
use super::{Flow, Worker};
use crate::cluster::namespace_id;
use crate::helm_record;
use crate::maintain::apply::Unfinished;
use crate::maintain::hooks::{Cursor, Run};
use crate::maintain::{Writer, namespace};
use crate::manifest::HookEvent;
use crate::resolve::Setback;

impl Worker {
    pub(super) async fn remove(&mut self) -> Flow {
        if !self.pace.take_turn() {
            return Flow::Idle;
        }
        let Some(removal) = self.record.removal.clone() else { return self.begin_removal().await };
        let unfinished = match self.removal_step(&self.writer(), &removal).await {
            Ok(Some(step)) => {
                // A hook that is tried again keeps its failure until it has succeeded.
                let failure = removal.failure.filter(|_| matches!(step, RemovalStep::PreHooks(_)));
                self.commit(|record| {
                    if matches!(step, RemovalStep::Delete { .. }) {
                        record.begin_deleting();
                    }
                    record.removal = Some(Removal { step, failure, ..removal });
                })
                .await;
                return Flow::Again;
            }
            Ok(None) => {
                tracing::info!(bundle = %self.bundle, "uninstalled");
                return Flow::Gone;
            }
            Err(unfinished) => unfinished,
        };
        let stage = if matches!(removal.step, RemovalStep::PreHooks(_)) { Stage::Hook } else { Stage::Prune };
        let Some(failure) = self.pace.unfinished(unfinished, stage, self.timeout()) else {
            return Flow::Idle;
        };
        tracing::warn!(bundle = %self.bundle, "{}", failure.message);
        let (step, run) = match removal.step {
            // The objects are gone, and nothing is left for the hook to protect.
            RemovalStep::PostHooks(_) => (RemovalStep::Forget, removal.run),
            RemovalStep::PreHooks(_) if !failure.retrying => {
                (RemovalStep::PreHooks(Cursor::default()), removal.run + 1)
            }
            step => (step, removal.run),
        };
        let failure = Some(Failure { retrying: true, ..failure });
        self.commit(|record| record.removal = Some(Removal { step, run, failure })).await;
        if step == RemovalStep::Forget {
            return Flow::Again;
        }
        self.pace.back_off();
        Flow::Idle
    }

    async fn begin_removal(&mut self) -> Flow {
        // A damaged record that no assignment lists has no order, and only an order removes.
        let is_ordered = self.record.entry.since > Generation::default();
        let has_objects = self.record.current.is_some() || !self.record.leftovers.is_empty();
        if !is_ordered || (has_objects && (self.closed_until().is_some() || self.hold().is_some())) {
            return Flow::Idle;
        }
        let run = self.record.entry.since.0;
        self.commit(|record| {
            record.removal =
                Some(Removal { step: RemovalStep::PreHooks(Cursor::default()), run, failure: None })
        })
        .await;
        Flow::Again
    }

    async fn removal_step(
        &mut self,
        writer: &Writer,
        removal: &Removal,
    ) -> Result<Option<RemovalStep>, Unfinished> {
        let revision = self.revision();
        let run = |event| revision.as_ref().map(|it| Run::new(writer, &it.manifests, event, removal.run));
        Ok(Some(match removal.step {
            RemovalStep::PreHooks(_) if !self.runs_delete_hooks(writer).await? => {
                RemovalStep::Delete { hooks: false }
            }
            RemovalStep::PreHooks(cursor) => {
                let next = advance(run(HookEvent::PreDelete), cursor).await?;
                next.map_or(RemovalStep::Delete { hooks: true }, RemovalStep::PreHooks)
            }
            RemovalStep::Delete { hooks } => {
                self.prune(writer).await?;
                if hooks { RemovalStep::PostHooks(Cursor::default()) } else { RemovalStep::Forget }
            }
            RemovalStep::PostHooks(cursor) => advance(run(HookEvent::PostDelete), cursor)
                .await?
                .map_or(RemovalStep::Forget, RemovalStep::PostHooks),
            RemovalStep::Forget => return self.forget(writer).await.map(|()| None),
        }))
    }

    /// They tear a release down, so they do not run where it lives on, or has lost its namespace.
    async fn runs_delete_hooks(&self, writer: &Writer) -> Result<bool, Unfinished> {
        let Some(current) = self.record.current() else { return Ok(false) };
        let has_moved = {
            let board = self.site.board.borrow();
            board.is_continued(&self.bundle, &current.release)
                || (!current.objects.is_empty()
                    && current.objects.iter().all(|id| board.is_wanted(&self.bundle, id)))
        };
        if has_moved || writer.policy.keep_resources {
            return Ok(false);
        }
        let home = self.site.cluster.get(&namespace_id(&current.release.namespace)).await;
        let home =
            home.map_err(|error| Unfinished::refused(Stage::Hook, "read the release's namespace", &error))?;
        Ok(home.is_some_and(|home| home["metadata"]["deletionTimestamp"].is_null()))
    }

    async fn forget(&self, writer: &Writer) -> Result<(), Unfinished> {
        for header in &self.record.history {
            let (client, release) = (self.site.cluster.client(), &header.release);
            if let Err(error) =
                helm_record::erase(client, &self.bundle, &release.name, &release.namespace).await
            {
                tracing::warn!(bundle = %self.bundle, "{}", atoll_protocol::causes(&error));
            }
        }
        let deleted =
            namespace::delete(writer, self.record.history.iter().flat_map(|header| &header.kept).collect())
                .await;
        deleted
            .map_err(|error| Unfinished::refused(Stage::Prune, "delete the release's namespace", &error))?;
        self.site.store.forget(&self.bundle).await.map_err(|error| {
            let refusal = Setback::passing(Stage::Store, atoll_protocol::causes(&error));
            Unfinished::Setback(if error.is_refusal() { refusal } else { Setback::Outage })
        })
    }
}
