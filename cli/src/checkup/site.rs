//! What an agent needs: its cluster, and its way to the broker.

use std::path::Path;

use atoll_edge_agent::checkup::{self, LinkTrouble};
use atoll_protocol::{ClusterName, JoinFile, causes, redact_url};
use jiff::{SignedDuration, Timestamp};

use super::Finding;
use super::Verdict::{self, Failed, Skipped, Warning};
use crate::output::phrase::count;

pub(crate) async fn link(join: &JoinFile) -> Vec<Finding> {
    let (name, urls) =
        (&join.cluster, join.servers.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(", "));
    if join.servers.is_empty() {
        return vec![Finding::ok("join file", format!("{name} is air-gapped, and needs no broker"))];
    }
    let failed =
        |check, trouble: &LinkTrouble, remedy: &str| Finding::new(Failed, check, causes(trouble), remedy);
    let broker = Finding::ok("broker", format!("answers at {urls}"));
    let assignment = match checkup::orders(join).await {
        Ok(assignment) => assignment,
        Err(trouble @ LinkTrouble::Unreachable(_)) => {
            let remedy = "open this site's way to that address and check its clock, or give the agent another with --server";
            return vec![Finding::new(
                Failed,
                "broker",
                format!("cannot connect to {urls}: {}", causes(&trouble)),
                remedy,
            )];
        }
        Err(trouble) => {
            let remedy = format!(
                "make a new join file with `atoll cluster rotate {name} --out FILE`, or `atoll cluster add`"
            );
            return vec![broker, failed("join file", &trouble, &remedy)];
        }
    };
    let Some(assignment) = assignment else {
        let message = format!("{name} is let in, but the broker has no assignment for it");
        return vec![
            broker,
            Finding::new(Warning, "join file", message, "check that the hub runs, and start the agent"),
        ];
    };
    let orders =
        format!("{name} is let in, and has orders for {}", count(assignment.entries.len(), "bundle"));
    let mut findings = vec![broker, Finding::ok("join file", orders)];
    // A generation is the hub's time when it was issued, so it shows a clock that is behind, and none that is ahead.
    let ahead = SignedDuration::from_millis(
        Timestamp::now().as_millisecond().saturating_sub_unsigned(assignment.generation.0),
    );
    findings.extend(
        Some(Finding::clock("the hub's", ahead))
            .filter(|clock| ahead.is_negative() && clock.result == Failed),
    );
    findings
}

/// What would stop an agent, of the cluster `name` if that is known, gets the verdict `lack`.
pub(crate) async fn cluster(
    kubeconfig: Option<&Path>,
    namespace: &str,
    name: Option<&ClusterName>,
    lack: Verdict,
) -> Vec<Finding> {
    let facts = match checkup::cluster(kubeconfig, namespace).await {
        Ok(Some(facts)) => facts,
        Ok(None) => {
            let verdict = if lack == Failed { Failed } else { Skipped };
            return vec![Finding::new(
                verdict,
                "cluster",
                "there is no kubeconfig",
                "to check a cluster, name it with --kubeconfig",
            )];
        }
        Err(error) => {
            let remedy = "check that `kubectl version` works with the same kubeconfig";
            return vec![Finding::new(lack, "cluster", causes(&error), remedy)];
        }
    };
    let rights = if facts.is_administrator {
        Finding::ok("rights", "a cluster administrator's")
    } else {
        let remedy = "an agent needs them: bind its user to the ClusterRole cluster-admin";
        Finding::new(lack, "rights", "less than a cluster administrator's", remedy)
    };
    let agent = facts.has_agent.map(|has_agent| match has_agent {
        true => Finding::ok("agent", format!("runs in namespace {namespace}")),
        false => {
            let remedy = "start `atoll agent`, or name its namespace with --namespace";
            Finding::new(Warning, "agent", format!("none runs in namespace {namespace}"), remedy)
        }
    });
    let mix_up = facts.occupant.zip(name).filter(|(found, name)| found != *name).map(|(found, name)| {
        let message = format!(
            "namespace {namespace} holds the revisions of cluster {found}, and the join file is {name}'s"
        );
        Finding::new(lack, "agent", message, "check --kubeconfig, --namespace and --join")
    });
    let clock = facts.clock_ahead.map(|ahead| Finding::clock("the API server's", ahead));
    let cluster = Finding::ok("cluster", format!("Kubernetes {}", facts.version));
    [cluster, rights].into_iter().chain(clock).chain(mix_up.or(agent)).collect()
}
