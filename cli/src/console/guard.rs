//! Keeping out other users, who can reach loopback too, and other sites' pages in the user's browser.

use std::collections::HashMap;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use constant_time_eq::constant_time_eq;

use crate::failure::{Failure, Outcome};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    // With "no-referrer" a browser would give the page's own posts an Origin of "null".
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn new_token() -> Outcome<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| Failure::of("cannot make a token", cause))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

pub async fn guard(State(token): State<String>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&token, &request) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn refusal(token: &str, request: &Request) -> Option<&'static str> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    // Any port will do, so that it can be forwarded by ssh.
    let is_loopback = |it: Authority| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host());
    if !host.parse().is_ok_and(is_loopback) {
        return Some("the console answers only as localhost\n");
    }
    if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some("the console answers no other site's page\n");
    }
    let query = Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap_or_default();
    let bearer = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    let given = bearer.or(query.get("token").map(String::as_str)).unwrap_or_default();
    (!constant_time_eq(given.as_bytes(), token.as_bytes()))
        .then_some("use the address that `tymeac console` printed, with its token\n")
}
