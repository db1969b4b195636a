//! Routes each request of the operators' API to the fleet, or to a view of it.

use atoll_protocol::api::{self, Request};
use atoll_protocol::event::Event;
use atoll_protocol::{Assignment, ClusterName, Enrol, PublicKey, Signed, causes};
use jiff::Timestamp;

use super::Engine;
use super::service::{Call, ENROL, Reply, json};
use crate::broker::Broker;
use crate::fleet::{Fleet, invalid, not_found};
use crate::store::StoreError;
use crate::view::{self, lists};

impl Engine<'_> {
    /// A change is planned and stored before it is acknowledged.
    pub(super) async fn serve(&mut self, call: Call) -> Result<(), StoreError> {
        // A leader that has been frozen finds requests that its successor has long since answered.
        if !self.tenure.holds() {
            return Err(StoreError::Deposed);
        }
        self.fleet.begin_turn(Timestamp::now());
        let reply = self.route(&call).await;
        let stored = self.commit().await;
        call.reply(stored.as_ref().map_err(|error| unavailable(error)).and(reply)).await;
        stored
    }

    /// The requests that need more than the fleet.
    async fn route(&mut self, call: &Call) -> Reply {
        match call.subject() {
            api::GetHub::SUBJECT => call.body().map(|api::GetHub {}| json(&self.describe())),
            api::AddCluster::SUBJECT => {
                let request: api::AddCluster = call.body()?;
                self.admit(&request.name.clone(), &request.key.clone(), |fleet| fleet.add_cluster(request))
            }
            api::RotateKey::SUBJECT => {
                let api::RotateKey { name, key } = call.body()?;
                self.admit(&name, &key, |fleet| fleet.rotate_key(&name, key.clone()))
            }
            subject if subject.starts_with(ENROL) => {
                let (token, request): (_, Enrol) =
                    (subject[ENROL.len()..].parse().map_err(invalid)?, call.body()?);
                self.admit(&request.name.clone(), &request.key.clone(), |fleet| fleet.enrol(&token, request))
            }
            api::CreateToken::SUBJECT => {
                let request: api::CreateToken = call.body()?;
                let jwt = self.broker.keys.enrolment_jwt(&request.key).map_err(invalid)?;
                self.fleet.create_token(request).map(|()| self.login(jwt))
            }
            api::AddUser::SUBJECT => {
                let request: api::AddUser = call.body()?;
                let jwt =
                    self.broker.keys.user_jwt(&request.name, request.role, &request.key).map_err(invalid)?;
                self.fleet.add_user(request).map(|()| self.login(jwt))
            }
            api::GetAssignment::SUBJECT => self.assignment(&call.body::<api::GetAssignment>()?.name),
            api::SignWaybill::SUBJECT => self.sign_waybill(call.body()?),
            api::ApplyReceipt::SUBJECT => self.apply_receipt(call.body()?).await,
            api::ListEvents::SUBJECT => self.list_events(call.body()?).await.map(|reply| json(&reply)),

            api::ApplyResources::SUBJECT => {
                self.fleet.apply_resources(resources(call)?).map(|reply| json(&reply))
            }
            _ => route(self.fleet, call),
        }
    }

    fn describe(&self) -> api::Hub {
        api::Hub {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            key: self.broker.keys.signing_key().public().clone(),
            heartbeat_ms: self.config.heartbeat.as_millis().try_into().unwrap_or(u64::MAX),
            removal_limit: self.config.removal_limit,
            correct_drift: self.config.correct_drift,
            time: self.fleet.now,
        }
    }

    /// Answers a request that gives a cluster its key.
    fn admit(
        &mut self,
        name: &ClusterName,
        key: &PublicKey,
        change: impl FnOnce(&mut Fleet) -> Result<Assignment, api::Error>,
    ) -> Reply {
        let Broker { keys, urls, layout, .. } = self.broker;
        let (jwt, signer) = (keys.agent_jwt(name, key).map_err(invalid)?, keys.signing_key());
        let record = Signed::new(&change(self.fleet)?, signer);
        let connects = !self.fleet.cluster(name)?.air_gapped;
        let servers = urls.iter().filter(|_| connects).map(|url| atoll_protocol::redact_url(url)).collect();
        Ok(json(&api::Enrolment {
            servers,
            tls: layout.tls.clone(),
            jwt,
            hub_key: signer.public().clone(),
            record,
        }))
    }

    fn login(&self, jwt: String) -> Vec<u8> {
        json(&api::Login {
            jwt,
            tls: self.broker.layout.tls.clone(),
            hub_key: self.broker.keys.signing_key().public().clone(),
        })
    }

    async fn list_events(&self, request: api::ListEvents) -> Result<api::Page<Event>, api::Error> {
        let after = request
            .after
            .map(|after| after.parse())
            .transpose()
            .map_err(|_| invalid("`after` is not a page's `next`"))?;
        let page = self
            .store
            .events(request.filter.subject(), request.since, after)
            .await
            .map_err(|error| unavailable(&error))?;
        let events = page.events.iter().filter_map(|json| serde_json::from_slice(json).ok());
        let items = events.filter(|event| request.filter.matches(event)).collect();
        Ok(api::Page { items, next: page.next.map(|next| next.to_string()) })
    }
}

fn route(fleet: &mut Fleet, call: &Call) -> Reply {
    macro_rules! routes {
        ($($request:ident($body:pat) => $reply:expr,)*) => {
            match call.subject() {
                $(api::$request::SUBJECT => {
                    let $body: api::$request = call.body()?;
                    Ok(json::<<api::$request as Request>::Reply>(&$reply))
                })*
                other => Err(not_found(format!("the hub has no endpoint {other}"))),
            }
        };
    }
    let bundle = |fleet: &Fleet, workspace: Option<_>, name: atoll_protocol::BundleName| {
        fleet.find_bundle(workspace.as_ref(), name.as_str())
    };
    let source = |fleet: &Fleet, workspace: Option<_>, name: atoll_protocol::SourceName| {
        fleet.find_source(workspace.as_ref(), name.as_str())
    };
    routes! {
            GetStatus(request) => {
    fleet.check_names(request.cluster.as_ref(), request.bundle.as_ref())?;
    view::status::status(fleet, &request)
    },
            GetSummary(api::GetSummary(request)) => {
            fleet.check_names(request.cluster.as_ref(), request.bundle.as_ref())?;
            view::status::summary(fleet, &request)
        },
        Why(request) => {
                fleet.check_names(request.cluster.as_ref(), request.bundle.as_ref())?;
                view::why::causes(fleet, &request)
            },
            Explain(request) => lists::explain(fleet, &request)?,
            ListClusters(request) => lists::clusters(fleet, &request),
            ListSources(request) => lists::sources(fleet, &request),
            ListResources(request) => lists::resources(fleet, &request)?,
            ListTokens(it) => lists::tokens(fleet, it.after.as_deref()),
            ListUsers(it) => lists::users(fleet, it.after.as_deref()),
            GetRollout(it) => lists::rollout(fleet, &bundle(fleet, it.workspace, it.name)?)?,
            History(it) => lists::history(fleet, &bundle(fleet, it.workspace, it.name)?, it.after.as_deref()),

            RemoveCluster(it) => if it.uninstall { fleet.drain_cluster(&it.name)? } else { fleet.remove_cluster(&it.name)? },
            RevokeCluster(it) => fleet.revoke_cluster(&it.name)?,
            DeleteToken(it) => fleet.delete_token(&it.id),
            RemoveUser(it) => fleet.remove_user(&it.name)?,
            DeleteResource(request) => fleet.delete_resource(&request)?,
            TakeSnapshot(_) => fleet.snapshot(),
            LabelCluster(request) => fleet.label_cluster(request)?,
            PauseCluster(it) => fleet.pause_cluster(&it.name, true)?,
            ResumeCluster(it) => fleet.pause_cluster(&it.name, false)?,
            ApplySource(request) => fleet.apply_source(request)?,
            PlanSource(it) => {
                let changes = fleet.plan_source(it.apply)?.into_iter();
                view::page(changes.map(|change| (format!("{} {}", change.bundle, change.cluster), change)), it.after.as_deref())
            },
            DeleteSource(it) => fleet.delete_source(&source(fleet, it.workspace, it.name)?),
            PauseSource(it) => fleet.pause_source(&source(fleet, it.workspace, it.name)?, true)?,
            ResumeSource(it) => fleet.pause_source(&source(fleet, it.workspace, it.name)?, false)?,
            PauseBundle(it) => fleet.pause_bundle(&bundle(fleet, it.workspace, it.name)?),
            ResumeBundle(it) => fleet.resume_bundle(&bundle(fleet, it.workspace, it.name)?)?,
            RollBack(request) => fleet.roll_back(request)?,
            Resync(request) => fleet.resync(request)?,
            Approve(request) => fleet.approve(&request)?,
            DeleteDeployment(request) => fleet.delete_deployment(request)?,

            CheckBlobs(mut it) => {
                it.blobs.retain(|blob| !fleet.blobs.keep(*blob, fleet.now));
                api::MissingBlobs { missing: it.blobs }
            },
            PutChunk(chunk) => {
                let is_whole = fleet.blobs.put_chunk(chunk, fleet.now)?;
                api::Done { changed: true, message: if is_whole { "The blob is stored." } else { "More chunks are due." }.to_owned() }
            },
            GetChunk(it) => {
                let chunk = fleet.blobs.get(it.blob)?.chunks().nth(it.chunk.try_into().unwrap_or(usize::MAX));
                api::Chunk { data: chunk.ok_or_else(|| not_found("the blob has no such chunk"))? }
            },
        }
}

/// For use by hand, the body may also be the resources themselves, in YAML or JSON.
fn resources(call: &Call) -> Result<api::ApplyResources, api::Error> {
    let documents = atoll_bundle::yaml::documents(call.bytes())
        .map_err(|why| invalid(format!("cannot read the body: {why}")))?;
    match &documents[..] {
        [first, ..] if first.get("kind").is_some() => {
            Ok(api::ApplyResources { workspace: None, resources: documents })
        }
        _ => call.body(),
    }
}

pub(super) fn unavailable(error: &dyn std::error::Error) -> api::Error {
    api::Error { code: api::Error::UNAVAILABLE, error: format!("{}; send the request again", causes(error)) }
}
