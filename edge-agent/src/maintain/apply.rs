//! Applying a revision's objects: Namespaces and CRDs first, then kind by kind in Helm's order.

use atoll_protocol::status::Stage;
use serde_json::Value;

use super::writer::Taking;
use super::{Claim, Writer, concurrently};
use crate::cluster::{ApiError, Fault, Survey};
use crate::manifest::{Object, ObjectId, install_rank};
use crate::ownership::Owner;
use crate::readiness::{self, Readiness};
use crate::resolve::Setback;

/// Why a step is not done.
#[derive(Debug)]
pub(crate) enum Unfinished {
    /// For this, which should come by itself. Asking again soon is cheap.
    Waiting(String),
    /// It was refused for want of something that may be on its way, such as a webhook's backend.
    Early(String),
    Setback(Setback),
}

impl Unfinished {
    pub(crate) fn refused(stage: Stage, doing: impl std::fmt::Display, error: &ApiError) -> Self {
        if error.is_transient() && error.fault != Fault::Unreachable {
            Self::Early(format!("cannot {doing}: {error}"))
        } else {
            Self::Setback(Setback::refused(stage, doing, error))
        }
    }
}

/// Applies all but what others own. It stops after the first kind that fails, which later ones may need.
///
/// Objects that are `known` are not looked for again. `wrote` is shown each object as it has become.
pub(crate) async fn apply<'a>(
    writer: &Writer,
    objects: impl IntoIterator<Item = &'a Object>,
    known: &Survey,
    mut wrote: impl FnMut(&ObjectId, &Value),
) -> Result<(), Unfinished> {
    let rank = |object: &Object| match object.kind() {
        "Namespace" => (0, 0),
        _ if object.is_crd() => (1, 0),
        kind => (2, install_rank(kind)),
    };
    let mut objects: Vec<_> = objects.into_iter().collect();
    objects.sort_by_key(|object| rank(object));
    let waves: Vec<_> = objects.chunk_by(|a, b| rank(a) == rank(b)).collect();
    for wave in waves {
        apply_wave(writer, wave, known, &mut wrote).await?;
    }
    Ok(())
}

async fn apply_wave(
    writer: &Writer,
    wave: &[&Object],
    known: &Survey,
    wrote: &mut impl FnMut(&ObjectId, &Value),
) -> Result<(), Unfinished> {
    let ids: Vec<_> = wave.iter().map(|object| object.id()).collect();
    let unknown: Vec<_> = ids.iter().filter(|id| !known.contains_key(id)).collect();
    let survey = writer.site.cluster.survey(unknown).await;
    let survey =
        survey.map_err(|error| Unfinished::refused(Stage::Apply, "list the bundle's objects", &error))?;
    for (id, seen) in &survey {
        if let Claim::Foreign(Owner::Bundle(owner)) = writer.claim(id, seen)
            && writer.site.board.borrow().is_resolving(&owner)
        {
            return Err(Unfinished::Waiting(format!("bundle {owner}, which may be giving up {id}")));
        }
    }
    let writes = wave.iter().zip(&ids).map(|(object, id)| {
        writer.put(object, known.get(id).unwrap_or_else(|| &survey[id]), Taking::IfAllowed)
    });
    for ((object, id), written) in wave.iter().zip(&ids).zip(concurrently(writes).await) {
        let live =
            written.map_err(|error| Unfinished::refused(Stage::Apply, format!("apply {id}"), &error))?;
        live.iter().for_each(|live| wrote(id, live));
        match live.filter(|_| object.is_crd()).map(|crd| readiness::assess(&crd, &[])) {
            None | Some(Readiness::Ready) => {}
            Some(Readiness::Progressing(_)) => {
                return Err(Unfinished::Waiting(format!("{id} to be established")));
            }
            Some(Readiness::Failed(why)) => {
                return Err(Unfinished::Early(format!("{id} is not established: {why}")));
            }
        }
    }
    Ok(())
}
