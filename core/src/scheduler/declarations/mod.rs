//! What the host has declared. It outlasts each run of the scheduler.

mod changing;
mod stats;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::phases::Phase;
use super::storage::Storage;
use crate::error::{Error, Result, Status, suggestion};
use crate::function::{Function, Route, Shape};
use crate::options::{self, Codec, FunctionOptions, QueueOptions, SchedulerOptions};
use crate::os;
use crate::port::{Identity, Manner};
use crate::queue::{Queue, Stalled};
use crate::request::Allowance;
use crate::worker::{Isolation, Settings};

const MAX_NAME: usize = 255;

pub struct Declarations {
    identity: Arc<Identity>,
    pub phase: Phase,
    pub options: SchedulerOptions,
    pub queues: BTreeMap<String, DeclaredQueue>,
    functions: BTreeMap<String, DeclaredFunction>,
    pub storage: Storage,
    pub stalled: Arc<Stalled>,
}

pub struct DeclaredQueue {
    pub isolation: Isolation,
    options: QueueOptions,
    is_paused: bool,
    /// The queue of the present run, or the last.
    pub started: Option<Arc<Queue>>,
}

struct DeclaredFunction {
    /// How many were added before it.
    number: usize,
    shape: Shape,
    options: FunctionOptions,
    handle: Arc<Function>,
}

pub fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME || name.contains('\0') {
        let rule =
            format_args!("the name of a {kind} must be 1 to {MAX_NAME} bytes long, with no NUL");
        return Err(Error::invalid(rule));
    }
    Ok(())
}

/// The name of the remote queue that stores the durable posts of a function of this scheduler.
pub fn depot_of(function: &str) -> String {
    format!("{function}.post")
}

fn not_found<T>(kind: &str, name: &str, known: &BTreeMap<String, T>) -> Error {
    let nearest = suggestion(name, known.keys().map(String::as_str));
    Error::new(Status::NotFound, format_args!("there is no {kind} {name:?}{nearest}"))
}

/// Applies options to a function and, if it is one, its queue.
fn apply(
    options: &[(&str, &str)],
    function: &mut FunctionOptions,
    mut queue: Option<&mut QueueOptions>,
) -> Result<()> {
    for (option, value) in options {
        let on_queue = queue.as_mut().map_or(Ok(false), |queue| queue.set(option, value));
        if !on_queue? && !function.set(option, value)? {
            return Err(options::unknown(
                option,
                if queue.is_some() { "queue" } else { "function" },
            ));
        }
    }
    Ok(())
}

impl DeclaredQueue {
    fn check(&self) -> Result<()> {
        match self.options.keep_fds.iter().find(|fd| !os::is_open(**fd)) {
            Some(fd) => Err(Error::invalid(format_args!("keep_fds has {fd}, which is not open"))),
            None if self.isolation.is_remote() && self.options.codec == Codec::Pickle => {
                Err(Error::invalid("a remote queue's codec is bytes or json"))
            }
            None => self.options.check(),
        }
    }

    fn is_isolated(&self) -> bool {
        matches!(self.isolation, Isolation::Process(_))
    }
}

impl Declarations {
    pub fn new(identity: Arc<Identity>) -> Self {
        let (queues, functions, storage, stalled) = Default::default();
        let phase = if identity.is_stand_in() { Phase::Forked } else { Phase::New };
        Self {
            identity,
            phase,
            options: SchedulerOptions::default(),
            queues,
            functions,
            storage,
            stalled,
        }
    }

    /// Checks the options against each other.
    pub fn check(&self) -> Result<()> {
        for (name, queue) in &self.queues {
            queue.check().map_err(|error| error.in_queue(name))?;
        }
        let mut functions = self.functions.iter();
        functions.try_for_each(|(name, it)| it.options.check().map_err(|it| it.in_function(name)))
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            budget: self.stalled.budget(),
            limit: self.options.max_bytes.unwrap_or(u64::MAX),
        }
    }

    pub fn settings(&self, queue: &DeclaredQueue) -> Arc<Settings> {
        let options = queue.options.clone();
        let (max_payload, max_bytes) =
            (self.options.max_payload.unwrap_or(u64::MAX), self.allowance());
        Arc::new(Settings { options, max_payload, max_bytes, is_paused: queue.is_paused })
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.functions.keys().cloned().collect();
        names.sort_by_key(|name| self.functions[name].number);
        names
    }

    pub fn queue(&mut self, name: &str) -> Result<&mut DeclaredQueue> {
        self.check_queue("queue", name)?;
        Ok(self.queues.get_mut(name).expect("it is there"))
    }

    pub fn lookup(&self, name: &str) -> Result<Arc<Function>> {
        let function = self.functions.get(name).map(|function| function.handle.clone());
        function.ok_or_else(|| not_found("queue or function", name, &self.functions))
    }

    /// What a function's input must be for its plugins and its remote queues.
    fn input_codec(&self, name: &str) -> Result<Codec> {
        self.lookup(name)?;
        let DeclaredFunction { shape, options, .. } = &self.functions[name];
        let queues = || shape.queues.iter().chain(&options.agent).map(|it| &self.queues[it]);
        Ok(match queues().any(|it| it.isolation.takes_only_bytes(&it.options)) {
            true => Codec::Bytes,
            false if queues().any(|it| it.isolation.is_remote()) => Codec::Json,
            false => Codec::Pickle,
        })
    }

    pub fn manner(&self, name: &str) -> Result<Manner> {
        let sent_as = self.input_codec(name)?;
        let stored_as = || self.input_codec(&depot_of(name)).unwrap_or(sent_as);
        Ok(Manner { sent_as, stored_as: self.functions[name].options.durable.then(stored_as) })
    }

    /// For a client that is not Python. A plugin's part makes bytes the input of all the others.
    pub fn check_plain_input(&self, name: &str) -> Result<()> {
        if self.input_codec(name)? == Codec::Bytes {
            return Ok(());
        }
        let DeclaredFunction { shape, options, .. } = &self.functions[name];
        let mut queues = shape.queues.iter().chain(&options.agent);
        queues.find(|it| self.queues[*it].options.codec == Codec::Pickle).map_or(Ok(()), |queue| {
            let message =
                "its codec is pickle, which only Python callers may use; set it to json or bytes";
            Err(Error::invalid(message).in_queue(queue))
        })
    }

    pub fn add_queue(
        &mut self,
        name: &str,
        isolation: Isolation,
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.check_new("queue", name)?;
        let mut function = FunctionOptions::default();
        let mut queue = DeclaredQueue {
            isolation,
            options: QueueOptions::default(),
            is_paused: false,
            started: None,
        };
        if queue.isolation.is_remote() {
            queue.options.codec = Codec::Bytes;
        } else if queue.is_isolated() {
            queue.options.max_workers = os::usable_cpus();
        }
        let shape = Shape::new(&[name])?;
        apply(options, &mut function, Some(&mut queue.options))
            .and_then(|()| queue.options.check_isolation(queue.is_isolated()))
            .and_then(|()| queue.check())
            .and_then(|()| function.check())
            .and_then(|()| self.check_agent(&shape, &function))
            .map_err(|error| error.in_queue(name))?;
        if let Phase::Running(run) = &self.phase {
            if queue.isolation.forks_the_host() {
                return Err(too_late_to_fork(name, "the scheduler has started"));
            }
            let settings = self.settings(&queue);
            queue
                .started
                .insert(Queue::new(name, &queue.isolation, settings, &run.commons)?)
                .start();
        }
        self.queues.insert(name.to_owned(), queue);
        self.insert_function(name, shape, function);
        Ok(())
    }

    pub fn add_function(
        &mut self,
        name: &str,
        queues: &[&str],
        after: &[(&str, Vec<&str>)],
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.check_new("function", name)?;
        let mut function = FunctionOptions::default();
        let mut declare = || {
            let shape = Shape::new(queues)?;
            queues.iter().try_for_each(|queue| self.check_queue("queue", queue))?;
            let shape = shape.with_after(after)?;
            apply(options, &mut function, None)?;
            function.check()?;
            self.check_agent(&shape, &function).map(|()| shape)
        };
        let shape = declare().map_err(|error| error.in_function(name))?;
        self.insert_function(name, shape, function);
        Ok(())
    }

    pub fn set_after(&mut self, name: &str, queue: &str, earlier: &[&str]) -> Result<()> {
        self.lookup(name)?;
        let function = self.functions.get_mut(name).expect("it was found");
        let changed = function.shape.with_after(&[(queue, earlier.to_vec())]);
        function.shape = changed.map_err(|error| error.in_function(name))?;
        self.reroute(|function| function == name);
        Ok(())
    }

    fn check_queue(&self, kind: &str, name: &str) -> Result<()> {
        match (self.queues.contains_key(name), self.functions.contains_key(name)) {
            (true, _) => Ok(()),
            (false, true) => {
                Err(Error::invalid(format_args!("{name:?} is a function, not a queue")))
            }
            (false, false) => Err(not_found(kind, name, &self.queues)),
        }
    }

    fn check_agent(&self, shape: &Shape, options: &FunctionOptions) -> Result<()> {
        match &options.agent {
            Some(agent) if shape.has(agent) => Err(Error::invalid(format_args!(
                "{agent:?} cannot be its agent and one of its queues too"
            ))),
            Some(agent) => self.check_queue("queue for the agent", agent),
            None => Ok(()),
        }
    }

    fn check_new(&self, kind: &str, name: &str) -> Result<()> {
        if self.functions.contains_key(name) {
            return Err(Error::invalid(format_args!(
                "there is a queue or function {name:?} already"
            )));
        }
        check_name(kind, name)
    }

    fn insert_function(&mut self, name: &str, shape: Shape, options: FunctionOptions) {
        let route = self.route(name, &shape, &options);
        let handle = Arc::new(Function::new(name, self.identity.clone(), route));
        let function = DeclaredFunction { number: self.functions.len(), shape, options, handle };
        self.functions.insert(name.to_owned(), function);
    }

    fn route(&self, name: &str, shape: &Shape, options: &FunctionOptions) -> Result<Route> {
        let lobby = self.phase.run()?.lobby(name);
        // A queue that was added during a shutdown, or after one, has not been started.
        let started = |queue: &str| self.queues[queue].started.clone().ok_or_else(Error::shut_down);
        let depot = options.durable.then(|| self.lookup(&depot_of(name)).ok()).flatten();
        Ok(Route { depot, ..Route::new(name, shape, (options, &self.options), lobby, started)? })
    }

    pub fn reroute(&self, which: impl Fn(&str) -> bool) {
        for (name, function) in self.functions.iter().filter(|(name, _)| which(name)) {
            function.handle.reroute(self.route(name, &function.shape, &function.options));
        }
    }
}

pub fn too_late_to_fork(queue: &str, obstacle: &str) -> Error {
    let message = format_args!(
        "its workers are copies of the host, which cannot be forked now that {obstacle}; \
         add the queue and start the scheduler before the program starts any thread, or use a plugin"
    );
    Error::invalid(message).in_queue(queue)
}
