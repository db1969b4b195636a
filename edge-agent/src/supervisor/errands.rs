//! Taking packages in, and giving receipts out.

use atoll_protocol::{Report, Signed, Waybill, causes, next_counter};
use jiff::Timestamp;

use super::Supervisor;
use crate::cargo::{Answer, Cargo, Errand, Refusal, Task};
use crate::store::insist;
use crate::vault::VaultError;

impl Supervisor {
    /// Answers the errand that is waiting, if there is one.
    pub(super) async fn run_errand(&mut self) -> Result<(), VaultError> {
        let store = self.site.store.clone();
        let Some(Errand { id, task }) = insist(|| store.errand()).await? else { return Ok(()) };
        let last = insist(|| store.answer()).await.unwrap_or_default().unwrap_or_default();
        if last.id == id {
            return Ok(());
        }
        let mut answer = Answer { id, counter: last.counter, ..Answer::default() };
        let outcome = match task {
            Task::Check(waybill) => self.admit(&waybill).map(drop),
            Task::Import(waybill) => self.import(&waybill).await,
            Task::Receipt => {
                // The workers have not all looked yet. News of that brings the errand round again.
                let Some(news) = self.news.borrow().clone() else { return Ok(()) };
                answer.counter = next_counter(last.counter, Timestamp::now());
                let report = Report {
                    cluster: self.join.cluster.clone(),
                    counter: answer.counter,
                    status: news.status,
                    heals: news.heals,
                };
                answer.receipt = Some(Signed::new(&report, &self.join.key));
                Ok(())
            }
        };
        answer.refusal = outcome.err().map(|refusal| causes(&refusal));
        insist(|| store.put_answer(&answer)).await
    }

    fn admit(&self, waybill: &Signed<Waybill>) -> Result<(atoll_protocol::Assignment, Waybill), Refusal> {
        self.orders.cargo.admit(waybill, &self.join.hub_key, &self.join.cluster, self.assignment.generation)
    }

    async fn import(&mut self, waybill: &Signed<Waybill>) -> Result<(), Refusal> {
        let (assignment, Waybill { issued, assignment: signed, bundles, .. }) = self.admit(waybill)?;
        let (cargo, store) = (Cargo { issued, bundles }, self.site.store.clone());
        for blob in cargo.blobs() {
            insist(|| store.cargo(blob)).await.ok().flatten().ok_or(Refusal::Incomplete)?;
        }
        self.take(assignment, signed, cargo).await.map_err(|_logged| Refusal::Unstored)?;
        tracing::info!(%issued, "imported a package");
        self.jettison().await;
        Ok(())
    }

    /// Deletes the content that nothing refers to. What a failure leaves goes with the next package.
    pub(super) async fn jettison(&self) {
        if let Err(error) = self.site.store.retain_cargo(&self.orders.cargo.blobs()).await {
            tracing::warn!("cannot delete the content of an old package: {}", causes(&error));
        }
    }
}
