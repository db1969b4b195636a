//! What a person with a cluster's kubeconfig can ask of its agent, with no hub.

use std::path::Path;
use std::time::Duration;

use atoll_protocol::{ClusterName, Package, Report, Signed, Status, Waybill};
use tokio::time::{sleep, timeout};

use crate::agent::{Cause, Error, client};
use crate::cargo::{Answer, Errand, Task};
use crate::store::Store;

const ANSWER_TIME: Duration = Duration::from_secs(60);
const LOOK: Duration = Duration::from_millis(100);

/// Access to an agent's namespace.
pub struct Visit {
    store: Store,
    namespace: String,
}

impl Visit {
    /// Without a kubeconfig, the usual ones are tried.
    pub async fn new(kubeconfig: Option<&Path>, namespace: &str) -> Result<Self, Error> {
        Ok(Self { store: Store::new(client(kubeconfig).await?, namespace), namespace: namespace.to_owned() })
    }

    /// The status that the agent last stored. It need not be running.
    pub async fn status(&self) -> Result<(ClusterName, Status), Error> {
        let stored = self.store.status().await?.ok_or_else(|| Cause::NoStatus(self.namespace.clone()))?;
        Ok((stored.cluster, stored.status))
    }

    /// Hands the agent its part of a package, and returns the waybill of that once it has been taken.
    pub async fn import<'a>(&self, package: &'a Package) -> Result<&'a Waybill, Error> {
        let (cluster, _) = self.status().await?;
        let own = package.waybills().iter().find(|(waybill, _)| waybill.cluster == cluster);
        let (waybill, signed) =
            own.ok_or_else(|| Cause::Package(format!("it holds nothing for cluster {cluster}")))?;
        self.ask(Task::Check(signed.clone())).await?;
        for blob in package.blobs_of(waybill) {
            self.store.put_cargo(blob).await?;
        }
        self.ask(Task::Import(signed.clone())).await?;
        Ok(waybill)
    }

    /// The status now, signed by the agent.
    pub async fn receipt(&self) -> Result<Signed<Report>, Error> {
        self.status().await?;
        Ok(self.ask(Task::Receipt).await?.receipt.ok_or_else(|| Cause::NoAnswer(self.namespace.clone()))?)
    }

    async fn ask(&self, task: Task) -> Result<Answer, Cause> {
        let id = fastrand::u64(1..);
        self.store.put_errand(&Errand { id, task }).await?;
        let answered = async {
            loop {
                match self.store.answer().await?.filter(|answer| answer.id == id) {
                    Some(Answer { refusal: Some(why), .. }) => return Err(Cause::Package(why)),
                    Some(answer) => return Ok(answer),
                    None => sleep(LOOK).await,
                }
            }
        };
        timeout(ANSWER_TIME, answered).await.map_err(|_| Cause::NoAnswer(self.namespace.clone()))?
    }
}
