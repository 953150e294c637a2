//! One child of a template, as the template sees it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::black_box::BlackBox;
use super::messages::Account;
use super::post_mortem::Coroner;
use super::relay::Relay;
use crate::os::last_gasp::asking_signal;
use crate::os::process::{self, Pid};
use crate::os::{Death, PipeReader, TemplateSignals, Time, glance};

/// How much of the end of a job's standard error a post-mortem has.
const TAIL: usize = 4096;
/// How long a worker gets to say where it is; and at most, if it is at it or waits for a processor.
const TIME_TO_ANSWER: Duration = Duration::from_millis(2);
const LONGEST_ANSWER: Duration = Duration::from_millis(150);
const TIME_FOR_GLANCE: Duration = Duration::from_secs(1);

pub struct Ward {
    pub pid: Pid,
    pub number: u64,
    pub is_accounted_for: bool,
    pub black_box: BlackBox,
    /// `None` once it has ended.
    pub stderr: Option<PipeReader>,
    tail: Tail,
    asking: Option<Asking>,
    /// While it is being asked without being killed: when to stop waiting.
    glancing: Option<Time>,
}

/// The wait for the stack of a worker that is about to be killed.
#[derive(Clone, Copy)]
struct Asking {
    next_look: Time,
    limit: Time,
}

/// The end of what one job has written to standard error.
#[derive(Default)]
struct Tail {
    job: u64,
    bytes: Vec<u8>,
}

impl Tail {
    fn add(&mut self, job: u64, bytes: &[u8]) {
        if self.job != job {
            self.job = job;
            self.bytes.clear();
        }
        self.bytes.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(TAIL));
    }

    fn of(&self, job: u64) -> &[u8] {
        if self.job == job { &self.bytes } else { &[] }
    }
}

impl Ward {
    pub fn new(number: u64, pid: Pid, black_box: BlackBox, stderr: PipeReader) -> Self {
        Self {
            pid,
            number,
            is_accounted_for: false,
            black_box,
            stderr: Some(stderr),
            tail: Tail::default(),
            asking: None,
            glancing: None,
        }
    }

    pub fn relay(&mut self, relay: &mut Relay, signals: &TemplateSignals) {
        let header = self.black_box.header();
        header.is_relaying.store(1, SeqCst);
        match self.stderr.as_ref().and_then(PipeReader::read) {
            None => self.stderr = None,
            Some(bytes) if bytes.is_empty() => {}
            Some(bytes) => {
                header.has_relayed.store(1, SeqCst);
                self.tail.add(header.job.load(SeqCst), &bytes);
                relay.add(&bytes);
                relay.pass_on(signals);
            }
        }
        header.is_relaying.store(0, SeqCst);
    }

    /// Has it record where it is, and die.
    pub fn ask(&mut self) {
        process::interrupt(self.pid, asking_signal());
        let now = Time::now();
        self.asking = Some(Asking { next_look: now + TIME_TO_ANSWER, limit: now + LONGEST_ANSWER });
    }

    pub fn next_look(&self) -> Time {
        let next_look = self.asking.map(|asking| asking.next_look);
        next_look.into_iter().chain(self.glancing).min().unwrap_or(Time::NEVER)
    }

    /// Has it record where it is, and go on.
    pub fn glance(&mut self) {
        if self.glancing.is_none() {
            self.black_box.prepare_glance(glance::system_call_of(self.pid));
            glance::ask(self.pid);
            self.glancing = Some(Time::now() + TIME_FOR_GLANCE);
        }
    }

    /// The answer to that, once it has come or is not going to.
    pub fn glimpse(&mut self, coroner: &mut Coroner<'_>) -> Option<String> {
        let has_answered = self.black_box.has_glanced();
        self.glancing.take_if(|limit| has_answered || limit.has_passed())?;
        let mut buffer = Vec::new();
        let stack = has_answered.then(|| coroner.stack(&self.black_box.read_glance(&mut buffer)));
        Some(stack.unwrap_or_default())
    }

    /// Whether it has said all that it will. One that has been asked is killed then.
    pub fn has_had_its_say(&mut self) -> bool {
        let is_complete = self.black_box.is_complete();
        let Some(Asking { next_look, limit }) = &mut self.asking else { return is_complete };
        if !is_complete && !next_look.has_passed() {
            return false;
        }
        let is_coming =
            || self.black_box.has_begun() || process::is_about_to_handle(self.pid, asking_signal());
        if !is_complete && !limit.has_passed() && is_coming() {
            *next_look = Time::now() + TIME_TO_ANSWER;
            return false;
        }
        process::kill(self.pid);
        self.asking = None;
        true
    }

    pub fn account(&mut self, coroner: &mut Coroner<'_>, reaped: Option<Death>) -> Account {
        let mut buffer = Vec::new();
        let recording = self.black_box.has_begun().then(|| self.black_box.read(&mut buffer));
        let stderr = self.tail.of(self.black_box.header().job.load(SeqCst));
        coroner.account(&recording.unwrap_or_default(), reaped, stderr)
    }
}
