//! An error: its status, its words, and what else it carries.

mod status;
mod text;

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::os::Death;
pub use status::Status;
pub(crate) use text::{c_string, suggestion};
pub use text::{printable, steers};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a worker process left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PostMortem {
    /// A line for each frame, most recent call first.
    pub stack: CString,
    /// The end of what the job wrote to standard error.
    pub stderr: CString,
}

/// What follows an error's summary in its message.
impl fmt::Display for PostMortem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections =
            [("stack, most recent call first", &self.stack), ("standard error", &self.stderr)];
        for (title, text) in sections.into_iter().filter(|(_, text)| !text.is_empty()) {
            write!(out, "\n{title}:")?;
            text.to_string_lossy()
                .lines()
                .try_for_each(|line| write!(out, "\n  {}", printable(line)))?;
        }
        Ok(())
    }
}

/// A named error. It displays as its summary. Clones share their contents.
#[derive(Clone, Debug)]
pub struct Error(Arc<Contents>);

#[derive(Clone, Debug)]
struct Contents {
    status: Status,
    message: CString,
    /// How much of the message is the summary.
    summary_len: usize,
    code: i32,
    death: Option<Death>,
    post_mortem: Option<Arc<PostMortem>>,
    detail: Option<Arc<dyn std::any::Any + Send + Sync>>,
    encoded_detail: Vec<u8>,
}

struct ByOperator;

impl Error {
    #[cold]
    pub fn new(status: Status, message: impl fmt::Display) -> Self {
        let message = c_string(&message.to_string());
        let (code, death, post_mortem, detail, encoded_detail) = Default::default();
        let summary_len = message.count_bytes();
        Self(Arc::new(Contents {
            status,
            message,
            summary_len,
            code,
            death,
            post_mortem,
            detail,
            encoded_detail,
        }))
    }

    fn reworded(mut contents: Contents, summary: impl fmt::Display) -> Self {
        contents.message = c_string(&summary.to_string());
        contents.summary_len = contents.message.count_bytes();
        if let Some(post_mortem) = &contents.post_mortem {
            contents.message = c_string(&format!("{summary}{post_mortem}"));
        }
        Self(Arc::new(contents))
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Status::Invalid, message)
    }

    pub(crate) fn forked() -> Self {
        Self::new(
            Status::Forked,
            "this is a forked copy of the process that started the scheduler; \
             start it again here to use it",
        )
    }

    /// Always the same one, since making an error costs more than the rest of a cancel.
    pub(crate) fn cancelled() -> &'static Self {
        static CANCELLED: OnceBox<Error> = OnceBox::new();
        CANCELLED.get_or_init(|| Self::new(Status::Cancelled, "the request was cancelled").into())
    }

    pub(crate) fn is_plain_cancel(&self) -> bool {
        Arc::ptr_eq(&self.0, &Self::cancelled().0)
    }

    pub(crate) fn let_go() -> Self {
        Self::new(Status::Cancelled, "its holder let go of it")
    }

    pub(crate) fn shut_down() -> Self {
        Self::new(Status::Shutdown, "the scheduler has been shut down")
    }

    pub(crate) fn abandoned() -> Self {
        Self::new(Status::Shutdown, "the shutdown's grace period ended before the request did")
    }

    /// A crash in name, but a job that it ends is not tried again.
    pub(crate) fn by_operator(message: impl fmt::Display) -> Self {
        Self::new(Status::WorkerCrash, message).with_detail(ByOperator)
    }

    pub(crate) fn is_accident(&self) -> bool {
        self.status() == Status::WorkerCrash && self.detail::<ByOperator>().is_none()
    }

    pub(crate) fn at_max_kept(limit: u64) -> Self {
        let message = format_args!(
            "max_kept ({limit}) requests and notifications await a fetch or a wait_for; \
             raise that or lower keep_for"
        );
        Self::new(Status::Overloaded, message)
    }

    pub(crate) fn too_large(what: &str, len: usize, limit: u64) -> Self {
        Self::new(
            Status::TooLarge,
            format_args!("the {what} of {len} bytes is larger than max_payload ({limit} bytes)"),
        )
    }

    /// The operating system would not provide `what`.
    pub fn exhausted(what: &str, cause: impl fmt::Display) -> Self {
        Self::new(Status::Overloaded, format_args!("cannot get {what}: {cause}"))
    }

    /// Adds what a failed C handler returned.
    pub fn with_code(mut self, code: i32) -> Self {
        Arc::make_mut(&mut self.0).code = code;
        self
    }

    /// Adds a binding's own account of the failure, such as an exception object.
    pub fn with_detail(mut self, detail: impl std::any::Any + Send + Sync) -> Self {
        Arc::make_mut(&mut self.0).detail = Some(Arc::new(detail));
        self
    }

    /// Like [`Self::with_detail`], in a form that can leave a worker process.
    pub fn with_encoded_detail(mut self, detail: Vec<u8>) -> Self {
        Arc::make_mut(&mut self.0).encoded_detail = detail;
        self
    }

    pub fn with_death(mut self, death: Option<Death>) -> Self {
        Arc::make_mut(&mut self.0).death = death;
        self
    }

    pub fn with_post_mortem(self, post_mortem: Option<Arc<PostMortem>>) -> Self {
        match post_mortem.is_some() || self.0.post_mortem.is_some() {
            true => Self::reworded(Contents { post_mortem, ..Contents::clone(&self.0) }, self),
            false => self,
        }
    }

    /// The same error under another name, with `context` before its summary.
    pub fn recast(&self, status: Status, context: impl fmt::Display) -> Self {
        Self::reworded(
            Contents { status, ..Contents::clone(&self.0) },
            format_args!("{context}: {self}"),
        )
    }

    /// The same error with `advice` after its summary.
    pub(crate) fn advising(&self, advice: &str) -> Self {
        Self::reworded(Contents::clone(&self.0), format_args!("{self}; {advice}"))
    }

    /// A worker process must not be able to pass its failure off as a success, a cancel or a clock.
    pub(crate) fn distrusted(mut self) -> Self {
        let contents = Arc::make_mut(&mut self.0);
        if !matches!(contents.status, Status::TooLarge | Status::Overloaded | Status::Invalid) {
            contents.status = Status::Failed;
        }
        self.with_death(None).with_post_mortem(None)
    }

    pub fn in_function(&self, function: &str) -> Self {
        self.recast(self.status(), format_args!("function {function:?}"))
    }

    pub fn keeping_old_code(&self) -> Self {
        self.recast(Status::Startup, "the new code could not start, so the old stays")
    }

    pub fn in_queue(&self, queue: &str) -> Self {
        self.recast(self.status(), format_args!("queue {queue:?}"))
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    /// The summary, and then the post-mortem if there is one.
    pub fn message(&self) -> &CStr {
        &self.0.message
    }

    /// The message, with its summary on one line and nothing in it that a terminal would obey.
    pub fn to_printable(&self) -> String {
        printable(&self.to_string())
            + &self.post_mortem().map(ToString::to_string).unwrap_or_default()
    }

    /// The start of the message.
    pub(crate) fn abridged(&self, bytes: usize) -> String {
        let message = self.message().to_bytes();
        String::from_utf8_lossy(&message[..message.len().min(bytes)]).into()
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    pub fn death(&self) -> Option<Death> {
        self.0.death
    }

    pub fn post_mortem(&self) -> Option<&PostMortem> {
        self.0.post_mortem.as_deref()
    }

    pub fn detail<T: 'static>(&self) -> Option<&T> {
        self.0.detail.as_ref()?.downcast_ref()
    }

    pub fn encoded_detail(&self) -> &[u8] {
        &self.0.encoded_detail
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.message().to_bytes()[..self.0.summary_len]))
    }
}

impl std::error::Error for Error {}

/// Between processes an error keeps all but its `detail`.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Contents { status, code, death, encoded_detail, .. } = &*self.0;
        (status, self.to_string(), code, death, self.post_mortem(), encoded_detail)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (status, summary, code, death, post_mortem, detail): (_, String, _, _, Option<_>, _) =
            Deserialize::deserialize(deserializer)?;
        let error = Self::new(status, summary).with_code(code).with_death(death);
        Ok(error.with_post_mortem(post_mortem.map(Arc::new)).with_encoded_detail(detail))
    }
}
