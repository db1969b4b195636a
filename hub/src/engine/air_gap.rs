//! What goes to clusters by hand, and what comes back.

use atoll_protocol::{ClusterName, Signed, Waybill, api, causes};

use super::Engine;
use super::api::unavailable;
use super::service::{Reply, json};
use crate::fleet::{conflict, invalid};

impl Engine<'_> {
    pub(super) fn assignment(&self, name: &ClusterName) -> Reply {
        let assignment = self.fleet.cluster(name)?.assignment().ok_or_else(|| keyless(name))?;
        Ok(json(&Signed::new(&assignment, self.broker.keys.signing_key())))
    }

    pub(super) fn sign_waybill(
        &self,
        api::SignWaybill { cluster, assignment, bundles }: api::SignWaybill,
    ) -> Reply {
        let key = self.broker.keys.signing_key();
        assignment.open(key.public(), &cluster).map_err(|error| invalid(causes(&error)))?;
        Ok(json(&Signed::new(&Waybill { cluster, issued: self.fleet.now, assignment, bundles }, key)))
    }

    /// A receipt is a report, and is stored where its agent would have sent it.
    pub(super) async fn apply_receipt(
        &mut self,
        api::ApplyReceipt { report: signed }: api::ApplyReceipt,
    ) -> Reply {
        let refused = |error| invalid(format!("the receipt is refused: {}", causes(&error)));
        let name = signed.inspect().map_err(refused)?.cluster;
        let report = signed
            .open(self.fleet.cluster(&name)?.key.as_ref().ok_or_else(|| keyless(&name))?, &name)
            .map_err(refused)?;
        let changed = self.fleet.is_news(&report);
        if changed {
            self.store.put_report(&name, &signed).await.map_err(|error| unavailable(&error))?;
            self.fleet.take_report(report);
        }
        let message = if changed {
            format!("Took the status of {name}.")
        } else {
            format!("The hub has this status of {name}, or a newer one.")
        };
        Ok(json(&api::Done { changed, message }))
    }
}

fn keyless(name: &ClusterName) -> api::Error {
    conflict(format!("cluster {name} has no key; run `atoll cluster add` or `atoll cluster rotate`"))
}
