//! The baseline: the same charts by `helm upgrade --install`, in a namespace of their own.

use std::time::Instant;

use futures::{StreamExt, stream};

use super::{progress, repeated, timed, workload};
use crate::{ControlPlane, Repo};

const AT_ONCE: usize = 2;

/// In seconds.
pub(super) struct Times {
    pub(super) install: f64,
    pub(super) change_all: f64,
    pub(super) change_one: f64,
}

pub(super) async fn measure(plane: &ControlPlane, repo: &Repo, rounds: usize) -> Times {
    plane.kubectl("create namespace helm").await.ok();
    let upgrade = async |bundle, value: &str| {
        let name = workload::folder(bundle);
        let words = format!("upgrade --install {name} ./{name} --namespace helm --set value={value}");
        timed(plane.helm(&words).dir(repo.path())).await
    };
    let all = async |value| {
        let began = Instant::now();
        stream::iter(0..workload::BUNDLES)
            .for_each_concurrent(AT_ONCE, async |bundle| _ = upgrade(bundle, value).await)
            .await;
        began.elapsed().as_secs_f64()
    };
    Times {
        install: progress("Helm installs", all("first").await),
        change_all: progress("Helm changes all", all("second").await),
        change_one: progress(
            "Helm changes one",
            repeated(rounds, async |round| upgrade(0, &format!("v{round}")).await).await,
        ),
    }
}
