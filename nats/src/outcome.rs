//! Outcomes in a message. Nothing that is read here is ever more than bytes or text.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tymeac_core::{
    Death, Error, NamedPart, Outcome, Payload, PostMortem, Request, Result, Status, printable,
};

use crate::headers::{self, ERROR, ERROR_CODE, PARTS, STATUS};

/// The most characters of a message that go in a header.
const MAX_SUMMARY: usize = 500;

/// The body of a failure.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Account {
    message: String,
    code: i32,
    signal: Option<i32>,
    exit_code: Option<i32>,
    stack: String,
    stderr: String,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    /// How many of the first bytes are a request's own input.
    input: usize,
    parts: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    queue: String,
    status: String,
    #[serde(flatten)]
    range: Range<usize>,
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

fn account(error: &Error) -> String {
    let PostMortem { stack, stderr } = error.post_mortem().cloned().unwrap_or_default();
    json(&Account {
        message: error.to_string(),
        code: error.code(),
        signal: error.death().and_then(Death::signal),
        exit_code: error.death().and_then(Death::exit_code),
        stack: stack.to_string_lossy().into(),
        stderr: stderr.to_string_lossy().into(),
    })
}

fn error(status: &str, account: Account) -> Error {
    let is_an_end = |it: &Status| !matches!(it, Status::Ok | Status::Pending | Status::HandedOver);
    let known = Status::named(status).filter(is_an_end);
    let text = |text: String| CString::new(text).unwrap_or_default();
    let has_post_mortem = !(account.stack.is_empty() && account.stderr.is_empty());
    let post_mortem = PostMortem { stack: text(account.stack), stderr: text(account.stderr) };
    Error::new(known.unwrap_or(Status::Failed), account.message)
        .with_code(account.code)
        .with_death(account.signal.map(Death::Signal).or(account.exit_code.map(Death::Exit)))
        .with_post_mortem(has_post_mortem.then(|| Arc::new(post_mortem)))
}

pub fn mark_as_failed(headers: &mut HeaderMap, error: &Error) {
    let like_http = match error.status() {
        Status::Invalid => 400,
        Status::NotFound => 404,
        Status::TooLarge => 413,
        Status::RequestTimeout | Status::RunTimeout => 504,
        status if status.is_a_lack_of_room() => 503,
        _ => 500,
    };
    let summary: String = error.to_string().chars().take(MAX_SUMMARY).collect();
    headers.insert(STATUS, error.status().to_string());
    headers.insert(ERROR, printable(&summary));
    headers.insert(ERROR_CODE, like_http.to_string());
}

pub type Reply = (HeaderMap, Bytes);

pub fn failure(error: &Error) -> Reply {
    let mut headers = HeaderMap::new();
    mark_as_failed(&mut headers, error);
    (headers, account(error).into())
}

/// For a request that has ended.
pub fn reply(request: &Request) -> Reply {
    let plain = |output: &Payload| match output.is_encoded() {
        true => Err(Error::invalid("the result is a Python object; set its queue's codec to json")),
        false => Ok(output.gather().into_owned()),
    };
    let (mut headers, parts) = (HeaderMap::new(), request.parts());
    let body = match request.outcome().expect("it has ended") {
        Err(error) => Err(error.clone()),
        Ok(output) if parts.is_empty() || Request::agent_among(parts).is_some() => plain(output),
        Ok(_) => with_parts(Vec::new(), parts, &mut headers, plain),
    };
    body.map_or_else(|error| failure(&error), |body| (headers, body.into()))
}

/// The outcome that a reply stands for. Any NATS service's failure is understood.
pub fn of_reply(message: &Message) -> Result<&[u8]> {
    let (status, summary) = (headers::get(message, &STATUS), headers::get(message, &ERROR));
    if status.or(summary).is_none_or(|it| it == "OK") {
        return Ok(&message.payload);
    }
    let mut account: Account = serde_json::from_slice(&message.payload).unwrap_or_default();
    if account.message.is_empty() {
        account.message = summary.unwrap_or_default().to_owned();
    }
    Err(error(status.unwrap_or_default(), account))
}

/// Adds parts that have ended to `body`, so that they are a JSON object if their outputs are JSON.
pub fn with_parts(
    mut body: Vec<u8>,
    parts: &[NamedPart],
    headers: &mut HeaderMap,
    plain: impl Fn(&Payload) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut layout = Layout { input: body.len(), parts: Vec::new() };
    for (queue, part) in parts {
        let bytes = match part.outcome().expect("it has ended") {
            Ok(output) => plain(output).map_err(|cause| cause.in_queue(queue))?,
            Err(error) => account(error).into(),
        };
        let before = if layout.parts.is_empty() { '{' } else { ',' };
        body.extend(format!("{before}{}:", json(&&**queue)).bytes());
        let range = body.len()..body.len() + bytes.len();
        body.extend(if bytes.is_empty() { b"null" } else { &bytes[..] });
        layout.parts.push(Place {
            queue: queue.to_string(),
            status: part.status().to_string(),
            range,
        });
    }
    body.push(b'}');
    headers.insert(PARTS, json(&layout));
    Ok(body)
}

/// A request's own input, and the parts that it comes after.
pub fn without_parts(message: &Message) -> Result<(Payload, Vec<(String, Outcome)>)> {
    let Some(layout) = headers::get(message, &PARTS) else {
        return Ok((Payload::copy_of(&message.payload)?, Vec::new()));
    };
    let wrong = || Error::invalid("the Tymeac-Parts header does not fit the body");
    let Layout { input, parts } = serde_json::from_str(layout).map_err(|_| wrong())?;
    let mut end = 0;
    // In order, so that the copies together are no larger than the body.
    let mut next = |range: Range<usize>| {
        let is_in_order = std::mem::replace(&mut end, range.end) <= range.start;
        message.payload.get(range).filter(|_| is_in_order).ok_or_else(wrong)
    };
    let input = Payload::copy_of(next(0..input)?)?;
    let part = |Place { queue, status, range }| match (status.as_str(), next(range)?) {
        ("OK", output) => Ok((queue, Ok(Payload::copy_of(output)?))),
        (_, text) => {
            Ok((queue, Err(error(&status, serde_json::from_slice(text).map_err(|_| wrong())?))))
        }
    };
    Ok((input, parts.into_iter().map(part).collect::<Result<_>>()?))
}
