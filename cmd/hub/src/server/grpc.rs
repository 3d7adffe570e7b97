//! Hands a gRPC call to its service, once it has been authorized and there is room for it.

use std::sync::Arc;
use std::time::Instant;

use gangway_net::api::DESCRIPTORS;
use gangway_net::api::agents_server::AgentsServer;
use gangway_net::api::enrollment_server::EnrollmentServer;
use gangway_net::api::hub_server::HubServer;
use gangway_net::api::replicas_server::ReplicasServer;
use gangway_net::{Error, MESSAGE_BYTES_MAX, deadline_of};
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, Uri};
use tokio::task::JoinSet;
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};
use tonic_health::pb::health_server::HealthServer;
use tower::ServiceExt;

use super::caller::Caller;
use crate::access::{self, Service, Verb, authorize};
use crate::admission::no_seat;
use crate::context::Context;
use crate::errors::internal;
use crate::rpc::Rpc;

const AGENT_MESSAGE_BYTES: usize = 16 << 20;

/// For the calls that a connection in the lobby may make.
const VISITOR_MESSAGE_BYTES: usize = 16 << 10;

/// In calls. It has the hub call its identity provider.
const LOGIN_COST: u32 = 50;

/// A tunnel's first frame holds a command line. The others are far smaller.
const TUNNEL_MESSAGE_BYTES: usize = 256 << 10;

pub(super) async fn answer(
    context: Result<Arc<Context>, Error>,
    caller: Caller,
    request: Request<Body>,
) -> Response<Body> {
    let Some(service) = Service::at(request.uri().path()) else {
        return Status::unimplemented("there is no such service").into_http();
    };
    let refusal = |error| Status::from(error).into_http();
    let context = match context {
        Ok(context) => context,
        Err(error) => return refusal(error),
    };
    let (uri, began) = (request.uri().clone(), Instant::now());
    let response = serve(context.clone(), caller, service, request).await.unwrap_or_else(refusal);
    if service == Service::Hub && access::verb_of(method_of(&uri)).is_ok() {
        let code = response
            .headers()
            .get(Status::GRPC_STATUS)
            .map_or(Code::Ok, |it| Code::from_bytes(it.as_bytes()));
        context.metrics.note_call(method_of(&uri), code, began.elapsed());
    }
    response
}

fn method_of(uri: &Uri) -> &str {
    uri.path().rsplit('/').next().unwrap_or_default()
}

async fn serve(
    context: Arc<Context>,
    caller: Caller,
    service: Service,
    mut request: Request<Body>,
) -> Result<Response<Body>, Error> {
    let caller = caller.with_bearer(&context, request.headers())?;
    authorize(&context, caller.peer.as_deref(), service).await?;
    if let Some(peer) = &caller.peer {
        request.extensions_mut().insert(peer.clone());
    }
    let Ok(response) = match service {
        Service::Hub => return serve_user(context, caller, request).await,
        Service::Enrollment => {
            let is_login = method_of(request.uri()).ends_with("Login");
            let _room = caller.take(
                &context,
                if is_login { LOGIN_COST } else { 1 },
                &context.admission.enrollments,
            )?;
            let service = EnrollmentServer::new(Rpc(context));
            service.max_decoding_message_size(VISITOR_MESSAGE_BYTES).oneshot(request).await
        }
        Service::Agents => {
            AgentsServer::new(Rpc(context))
                .max_decoding_message_size(AGENT_MESSAGE_BYTES)
                .oneshot(request)
                .await
        }
        Service::Replicas => {
            ReplicasServer::new(Rpc(context))
                .max_decoding_message_size(MESSAGE_BYTES_MAX)
                .oneshot(request)
                .await
        }
        Service::Health => {
            HealthServer::new(Rpc(context))
                .max_decoding_message_size(VISITOR_MESSAGE_BYTES)
                .oneshot(request)
                .await
        }
        Service::Reflection => return reflect(request).await,
        Service::Raft => context.replica.peer_service().oneshot(request).await,
    };
    Ok(response)
}

async fn reflect(request: Request<Body>) -> Result<Response<Body>, Error> {
    let described = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
    let Ok(response) = match request.uri().path().contains("v1alpha") {
        true => described.build_v1alpha().map_err(internal)?.oneshot(request).await,
        false => described.build_v1().map_err(internal)?.oneshot(request).await,
    };
    Ok(response)
}

async fn serve_user(
    context: Arc<Context>,
    caller: Caller,
    request: Request<Body>,
) -> Result<Response<Body>, Error> {
    let (admission, (mut head, body)) = (&context.admission, request.into_parts());
    let uri = head.uri.clone();
    let method = method_of(&uri);
    let verb = access::verb_of(method)?;
    let (pool, bytes_max) = match method {
        "Status" | "Checkup" | "RemoveReplica" | "TransferLeadership" => {
            (&admission.vital_calls, VISITOR_MESSAGE_BYTES)
        }
        _ if caller.seat.is_in_lobby() => return Err(no_seat(admission)),
        "List" | "History" | "Topology" | "Trail" | "Backup" | "Reconciliation" => {
            (&admission.scans, MESSAGE_BYTES_MAX)
        }
        "Watch" => (&admission.watches, MESSAGE_BYTES_MAX),
        "Logs" => (&admission.followers, MESSAGE_BYTES_MAX),
        "Tunnel" => (&admission.tunnels, TUNNEL_MESSAGE_BYTES),
        _ => (&admission.calls, MESSAGE_BYTES_MAX),
    };
    let place = caller.take(&context, 1, pool)?;
    let Caller { peer, backlog, hang_up, .. } = caller;
    let peer = peer.ok_or_else(access::anonymous)?;
    let deadline = deadline_of(&tonic::Request::from_parts(
        MetadataMap::from_headers(head.headers.clone()),
        Default::default(),
        (),
    ));
    let (body, room) = match method {
        "Tunnel" => (body, None),
        _ => admission
            .receive(body, bytes_max)
            .await
            .map(|(message, room)| (Body::new(Full::new(message)), room))?,
    };

    // This may wait for the leader, and a request that lay unread meanwhile would stall its whole connection.
    let rights = match method {
        "Status" => access::admit_to_status(&context, &peer).await?,
        "Checkup" => {
            let rights = access::admit_to_status(&context, &peer).await?.ok_or_else(access::not_known_yet)?;
            rights.check_verb(verb).map(|()| Some(rights))?
        }
        _ => Some(access::admit(&context, &peer, verb, deadline).await?),
    };
    head.extensions.insert(deadline);
    if let Some(rights) = &rights {
        head.extensions.insert(rights.clone());
    }

    let service = HubServer::new(Rpc(context.clone())).max_decoding_message_size(bytes_max);
    let Ok(response) = service.oneshot(Request::from_parts(head, body)).await;
    let mut guard = JoinSet::new();
    if let Some(rights) = rights.filter(|_| matches!(verb, Verb::Read | Verb::Enter) || method == "Backup") {
        rights.confirm(&context.published.view().state, context.now())?;
        if matches!(method, "List" | "History" | "Watch" | "Logs" | "Tunnel" | "Backup") {
            // The connection goes, since an error would only queue behind what the caller chooses not to read.
            guard.spawn(async move {
                access::lapse(&context, &rights).await;
                hang_up.cancel();
            });
        }
    }
    Ok(response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            // The call keeps its room for as long as its answer lasts.
            let _kept = (&place, &room, &guard);
            frame.map_data(|data| backlog.track(data))
        }))
    }))
}
