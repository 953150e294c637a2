//! `console`: a live page, its data and controls, and Prometheus metrics.

mod guard;
mod metrics;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde_json::json;
use tymeac_core::stats::Scope;
use tymeac_core::{Result, Scheduler, Status, Uninterrupted};

use crate::action::Action;
use crate::failure::{Failure, Outcome};
use crate::show::summaries;

/// The most requests and failures that the page lists.
const LISTED: usize = 50;
/// The page looks again after this many times as long as a look took, and at least a second.
const REST: f64 = 200.0;

/// One module, since an `import` would not carry the token.
const SCRIPT: &str = concat!(
    include_str!("page/text.js"),
    include_str!("page/chart.js"),
    include_str!("page/tables.js"),
    include_str!("page/controls.js"),
    include_str!("page/main.js"),
);

type Client = State<Arc<Scheduler>>;

pub fn serve(scheduler: Scheduler, port: u16) -> Outcome {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|cause| Failure::of(format_args!("cannot listen on port {port}"), cause))?;
    listener.set_nonblocking(true)?;
    let token = guard::new_token()?;
    let page = include_str!("page/index.html").replace("TOKEN", &token);
    let asset =
        |kind, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let routes = Router::new()
        .route("/", get(async move || Html(page)))
        .route("/style.css", asset("text/css", include_str!("page/style.css")))
        .route("/script.js", asset("text/javascript", SCRIPT))
        .route("/view", get(view))
        .route("/act", post(act))
        .route("/metrics", get(metrics))
        .layer(middleware::from_fn_with_state(token.clone(), guard::guard))
        .with_state(Arc::new(scheduler));
    writeln!(io::stdout(), "http://{}/?token={token}", listener.local_addr()?)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(async {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
    })?)
}

/// A scheduler that is slow to answer holds up no other request.
async fn ask<T: IntoResponse>(
    State(scheduler): Client,
    question: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static,
) -> Response {
    let answer = move || match question(&scheduler) {
        Ok(answer) => answer.into_response(),
        Err(error) => {
            let status = match error.status() {
                Status::Invalid => StatusCode::BAD_REQUEST,
                Status::NotFound => StatusCode::NOT_FOUND,
                Status::ConnectionLost => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::CONFLICT,
            };
            (status, error.message().to_string_lossy().into_owned()).into_response()
        }
    };
    let answer = tokio::task::spawn_blocking(answer).await;
    answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

#[derive(Deserialize)]
struct Selection {
    queue: Option<String>,
}

async fn view(client: Client, Query(Selection { queue }): Query<Selection>) -> Response {
    ask(client, move |scheduler| {
        let began = Instant::now();
        let all = Scope { queue: None, requests: 0, failures: LISTED };
        let all = scheduler.snapshot(all, &Uninterrupted)?;
        let queue = queue.filter(|queue| all.stats.queues.contains_key(queue));
        let one = queue.map(|queue| Scope::up_to(LISTED, Some(&queue)));
        let one = one.map(|scope| scheduler.snapshot(scope, &Uninterrupted)).transpose()?;
        let listed = one.as_ref().unwrap_or(&all);
        Ok(Json(json!({
            "name": all.name,
            "pid": all.pid,
            "time": all.time,
            "in_flight": all.stats.in_flight,
            "stalled_count": all.stats.stalled,
            "queues": summaries(&all.stats),
            "selected": one.as_ref().and_then(|it| it.stats.queues.values().next()),
            "requests": listed.requests,
            "failures": listed.failures,
            "stalled": all.stalled,
            "pause": (began.elapsed().as_secs_f64() * REST).clamp(1.0, 10.0),
        })))
    })
    .await
}

async fn act(client: Client, Json(action): Json<Action>) -> Response {
    ask(client, move |scheduler| action.perform(scheduler)).await
}

async fn metrics(client: Client) -> Response {
    ask(client, |scheduler| {
        let text = metrics::of(scheduler.name().unwrap_or_default(), &scheduler.stats()?);
        Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    })
    .await
}
