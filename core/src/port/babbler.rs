//! What the fuzzer has a worker say on its uplink: any message at any time, and noise.

use std::io;

use super::wire::{self, Inbox};
use super::*;
use crate::error::Status;
use crate::os::Stream;
use crate::script::Script;

/// Those of the fuzzer's functions, and one that is unknown. They serve as keys too.
const NAMES: [&str; 5] = ["rigged", "echo", "paused", "both", "ech"];

pub struct Babbler {
    stream: Stream,
    unsent: Vec<u8>,
    inbox: Inbox,
    /// Of the stalled requests that the host has listed.
    ids: Vec<Id>,
}

impl Babbler {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unsent: Vec::new(), inbox: Inbox::default(), ids: Vec::new() }
    }

    pub fn report(&mut self, news: ToHost) {
        self.unsent.extend(wire::encode(&Up::Deferred(news)));
        self.send(usize::MAX);
    }

    pub fn babble(&mut self, script: &mut Script<'_>) {
        let mut frame = wire::encode(&self.message(script));
        let mut limit = usize::MAX;
        match script.below(16) {
            12 => limit = script.byte().into(),
            13 => {
                let place = script.below(frame.len());
                frame[place] = script.byte();
            }
            14 => {
                let body = script.bytes();
                frame = [&(body.len() as u64).to_le_bytes(), body].concat();
            }
            15 => frame = [&script.number().to_le_bytes(), script.bytes()].concat(),
            _ => {}
        }
        self.unsent.extend(frame);
        self.send(limit);
    }

    /// Panics if the host has sent nonsense.
    pub fn listen(&mut self) {
        let mut hear = |message: Down| {
            if let Down::Answer(_, Ok(Answer::Stalled(list))) = message {
                self.ids = list.iter().map(|stalled| stalled.id).collect();
            }
        };
        let failure = loop {
            match self.inbox.read(&self.stream, &mut hear) {
                Ok(true) => {}
                last => break last.err().map(|cause| cause.kind()),
            }
        };
        assert_ne!(failure, Some(io::ErrorKind::InvalidData));
    }

    fn send(&mut self, limit: usize) {
        let bytes = &self.unsent[..limit.min(self.unsent.len())];
        let sent = self.stream.send_some(bytes).unwrap_or(bytes.len());
        self.unsent.drain(..sent);
    }

    fn message(&self, script: &mut Script<'_>) -> Up {
        let number = script.below(4) as u64;
        let question = match script.below(16) {
            0 => return Up::Watch { number, request: handle(script), hold: hold(script) },
            1 => return Up::Unwatch { number, request: handle(script) },
            2 => return Up::Deferred(ToHost::Finished(serial(script), Ok(payload(script)))),
            3 => return Up::Deferred(ToHost::Finished(serial(script), Err(error(script)))),
            4 => return Up::Deferred(if script.flag() { ToHost::Here } else { ToHost::Retiring }),
            5 => return Up::Log(payload(script)),
            6 => Question::Cancel { request: handle(script), force: script.flag() },
            7 if script.flag() => Question::Eta(handle(script)),
            7 => Question::IsRunning(handle(script)),
            8 => Question::LetGo(handle(script)),
            9 if script.flag() => Question::Annex(handle(script).0),
            9 => Question::Ping,
            10..13 => Question::Begin(String::new(), errand(script)),
            _ => Question::Ask(String::new(), self.command(script)),
        };
        Up::Question(number, question)
    }

    fn command(&self, script: &mut Script<'_>) -> Command {
        let key = name(script);
        let id = self.ids.get(script.below(4)).copied();
        match (script.below(20), id) {
            (0, _) => {
                Command::Post { function: key, input: payload(script), options: call(script) }
            }
            (1, _) => Command::Lookup(key),
            (2, _) => Command::Names,
            (3, _) => Command::Set { target: script.flag().then_some(key), options: set(script) },
            (4, _) => Command::Pause { queue: key, is_paused: script.flag() },
            (5, _) => Command::Kill { queue: key, worker: script.number() },
            (6, _) => Command::Stats,
            (7, _) => Command::Storage(StorageCommand::Keys),
            (8, _) => Command::Storage(StorageCommand::Get { key }),
            (9, _) => Command::Storage(StorageCommand::Swap { key, new: script.maybe(payload) }),
            (10, _) => {
                let (old, new) = (script.maybe(payload), script.maybe(payload));
                Command::Storage(StorageCommand::CompareAndSet { key, old, new })
            }
            (11, _) => {
                Command::Storage(StorageCommand::Add { key, amount: script.number() as i64 })
            }
            (12, _) => Command::Notify { key, value: payload(script), is_returned: script.flag() },
            (13, Some(id)) => Command::Retry(id),
            (14, Some(id)) => Command::Purge(id),
            (15, Some(id)) => Command::Unclaim { function: key, id },
            (16, _) => Command::Exists { function: key, sought: sought(script) },
            (17, _) => Command::Snapshot(Scope::up_to(
                script.number() as usize,
                script.flag().then_some(&key),
            )),
            (18, Some(id)) => Command::Cancel { id, force: script.flag() },
            (19, _) => Command::Stack { queue: key, worker: script.number() },
            _ => Command::Stalled,
        }
    }
}

fn name(script: &mut Script<'_>) -> String {
    script.pick(&NAMES).to_owned()
}

fn handle(script: &mut Script<'_>) -> Handle {
    (script.below(4) as u64, script.pick(&[None, None, Some(0), Some(1), Some(usize::MAX)]))
}

fn serial(script: &mut Script<'_>) -> Serial {
    Serial::new(script.pick(&[0, 1, 2, 255]), script.byte().into())
}

fn hold(script: &mut Script<'_>) -> Hold {
    let job = serial(script);
    script.pick(&[Hold::Worker, Hold::EventLoop, Hold::Job(job), Hold::Maybe(Some(job))])
}

/// The longest takes several reads, and a few of them fill a socket.
fn payload(script: &mut Script<'_>) -> Payload {
    vec![script.byte(); script.pick(&[0, 1, 1, 2, 40, 40, 300, 70_000])].into()
}

fn duration(script: &mut Script<'_>) -> Duration {
    script.pick(&[Duration::from_secs, Duration::from_nanos])(script.number())
}

pub fn error(script: &mut Script<'_>) -> Error {
    Error::new(script.pick(Status::ALL), "it failed")
}

fn call(script: &mut Script<'_>) -> CallOptions {
    let priority = script.maybe(|script| script.number() as usize);
    let timeout = script.maybe(|script| script.maybe(duration));
    let (key, stores) = (script.maybe(name).map(Box::from), script.below(16) == 15);
    CallOptions { priority, timeout, key, stores, ..CallOptions::default() }
}

fn sought(script: &mut Script<'_>) -> Sought {
    script.pick(&[Sought::Id, Sought::Key])(name(script))
}

fn errand(script: &mut Script<'_>) -> Errand {
    match script.below(6) {
        0 => Errand::WaitFor { key: name(script), timeout: script.maybe(duration) },
        1 => Errand::Delegate {
            function: name(script),
            input: payload(script),
            options: call(script),
        },
        2 => Errand::Fetch { function: name(script), sought: sought(script), keep: script.flag() },
        _ => {
            Errand::Submit { function: name(script), input: payload(script), options: call(script) }
        }
    }
}

fn set(script: &mut Script<'_>) -> Vec<(String, String)> {
    let (_, table) = script.pick(&crate::options::TABLES);
    let option = table[script.below(table.len())].name;
    let value = match script.below(4) {
        0 => name(script),
        1 => script.pick(&["none", "wait", ""]).to_owned(),
        _ => format!("{}{}", script.number(), script.pick(&["", "ns", "h", "GiB", "%"])),
    };
    vec![(option.to_owned(), value)]
}
