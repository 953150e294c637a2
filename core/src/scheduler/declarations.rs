//! What the host has declared. It outlasts each run of the scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::phases::Phase;
use super::storage::Storage;
use crate::error::{Error, Result, Status, suggestion};
use crate::function::{Function, Lobby, Route, Shape};
use crate::options::{self, Codec, FunctionOptions, QueueOptions, SchedulerOptions};
use crate::os;
use crate::port::{Identity, Manner};
use crate::queue::{Queue, Stalled};
use crate::request::Allowance;
use crate::stats::{QueueState, QueueStats, Stats};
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

    /// Puts the options in force in the queues that `which` picks, and in their functions.
    fn apply_to(&self, which: impl Fn(&str) -> bool) {
        for (_, queue) in self.queues.iter().filter(|(name, _)| which(name)) {
            queue.started.as_ref().inspect(|started| started.apply(self.settings(queue)));
        }
        self.reroute(|name| {
            let DeclaredFunction { shape, options, .. } = &self.functions[name];
            which(name) || shape.queues.iter().chain(&options.agent).any(|queue| which(queue))
        });
    }

    pub fn set_paused(&mut self, name: &str, is_paused: bool) -> Result<()> {
        if is_paused && matches!(self.phase, Phase::Stopping(_)) {
            return Err(Error::shut_down());
        }
        self.queue(name)?.is_paused = is_paused;
        self.apply_to(|queue| queue == name);
        Ok(())
    }

    pub fn resume_all(&mut self) {
        let paused = self.queues.iter().filter(|(_, queue)| queue.is_paused);
        for name in paused.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let _ = self.set_paused(&name, false);
        }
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

    pub fn set(&mut self, target: Option<&str>, options: &[(&str, &str)]) -> Result<()> {
        let Some(name) = target else { return self.set_on_scheduler(options) };
        self.lookup(name)?;
        let (function, queue) = (&self.functions[name], self.queues.get(name));
        let mut changed = (function.options.clone(), queue.map(|queue| queue.options.clone()));
        let mut change = || {
            apply(options, &mut changed.0, changed.1.as_mut())?;
            self.check_agent(&function.shape, &changed.0)?;
            queue
                .zip(changed.1.as_ref())
                .map(|(it, new)| new.check_isolation(it.is_isolated()))
                .transpose()?;
            if queue.zip(changed.1.as_ref()).is_some_and(|(it, new)| it.options.codec != new.codec)
            {
                return Err(Error::invalid("codec can only be set as the queue is added"));
            }
            // Before the start, options may pass through a contradiction on their way.
            if let Phase::Running(_) = self.phase {
                changed.0.check()?;
                if changed.0.durable != function.options.durable {
                    return Err(Error::invalid(
                        "durable cannot change while the scheduler is running",
                    ));
                }
            }
            if let (Phase::Running(_), Some(old), Some(new)) = (&self.phase, queue, &changed.1) {
                new.check()?;
                if new.keep_fds != old.options.keep_fds {
                    return Err(Error::invalid(
                        "keep_fds cannot change while the queue is running",
                    ));
                }
            }
            Ok(())
        };
        let about = if queue.is_some() { Error::in_queue } else { Error::in_function };
        change().map_err(|error| about(&error, name))?;
        self.functions.get_mut(name).expect("it was found").options = changed.0;
        if let Some((queue, options)) = self.queues.get_mut(name).zip(changed.1) {
            queue.options = options;
        }
        self.apply_to(|other| other == name);
        Ok(())
    }

    fn set_on_scheduler(&mut self, options: &[(&str, &str)]) -> Result<()> {
        let mut changed = self.options.clone();
        for (option, value) in options {
            if !changed.set(option, value)? {
                return Err(options::unknown(option, "scheduler"));
            }
        }
        if matches!(self.phase, Phase::Running(_)) && changed.listen != self.options.listen {
            return Err(Error::invalid("listen cannot change while the scheduler is running"));
        }
        self.options = changed;
        self.stalled.set_limit(self.options.max_stalled);
        self.apply_to(|_| true);
        let _ = self.phase.run().map(|run| run.set_limits(&self.options));
        Ok(())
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

    /// Of every queue and function, or of the one of this name.
    pub fn stats(&self, only: Option<&str>) -> Stats {
        let is_wanted = |name: &str| only.is_none_or(|only| only == name);
        let stats = |queue: &DeclaredQueue| match &queue.started {
            Some(started) => started.stats(),
            None => QueueStats {
                state: if queue.is_paused { QueueState::Paused } else { QueueState::Normal },
                is_isolated: queue.is_isolated(),
                max_workers: queue.options.max_workers,
                capacity: queue.options.capacity,
                waiting: vec![0; queue.options.wait_lists],
                lists: vec![Default::default(); queue.options.wait_lists],
                ..Default::default()
            },
        };
        let queues: BTreeMap<_, _> = self
            .queues
            .iter()
            .filter(|it| is_wanted(it.0))
            .map(|(name, queue)| (name.clone(), stats(queue)))
            .collect();
        let run = self.phase.run().ok();
        let functions =
            self.functions.iter().filter(|it| is_wanted(it.0)).map(|(name, function)| {
                let lobby = run.map(|run| run.lobby(name));
                let others = self.queues.get(name).and_then(|queue| queue.started.as_ref());
                let queue = queues.get(name).zip(others.map(|queue| &**queue.others()));
                (name.clone(), Lobby::stats(lobby.as_deref(), &function.options, queue))
            });
        let functions = functions.collect();
        let (stalled, stalled_dropped) = self.stalled.counts();
        Stats {
            in_flight: run.map_or(0, |run| run.commons.in_flight()),
            kept: run.map_or(0, |run| run.commons.kept.used()),
            held_bytes: self.stalled.budget().held(),
            stalled,
            stalled_dropped,
            queues,
            functions,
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
