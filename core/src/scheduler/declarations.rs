//! What the host has declared. It outlasts each run of the scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result, Status, suggestion};
use crate::function::{Function, Route};
use crate::options::{self, FunctionOptions, QueueOptions, SchedulerOptions};
use crate::os;
use crate::queue::Queue;
use crate::services::Services;
use crate::stats::QueueStats;
use crate::worker::{Isolation, Settings};

const MAX_NAME: usize = 255;

#[derive(Default)]
pub enum Phase {
    #[default]
    New,
    Running(Arc<Services>),
    Stopping(Arc<Services>),
    /// The services are those of the last run, if there was one.
    Stopped(Option<Arc<Services>>),
    /// It was started in the process of which this is a forked copy, such as a template.
    Forked,
}

#[derive(Default)]
pub struct Declarations {
    pub phase: Phase,
    pub options: SchedulerOptions,
    pub queues: BTreeMap<String, DeclaredQueue>,
    functions: BTreeMap<String, DeclaredFunction>,
}

pub struct DeclaredQueue {
    pub isolation: Isolation,
    options: QueueOptions,
    /// The queue of the present run, or the last.
    pub started: Option<Arc<Queue>>,
}

struct DeclaredFunction {
    queue: String,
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
    pub fn check(&self) -> Result<()> {
        match self.options.keep_fds.iter().find(|fd| !os::is_open(**fd)) {
            Some(fd) => Err(Error::invalid(format_args!("keep_fds has {fd}, which is not open"))),
            None => self.options.check(),
        }
    }

    pub fn settings(&self, scheduler: &SchedulerOptions) -> Arc<Settings> {
        let max_payload = scheduler.max_payload.unwrap_or(u64::MAX);
        Arc::new(Settings { options: self.options.clone(), max_payload })
    }
}

impl Declarations {
    pub fn queue(&mut self, name: &str) -> Result<&mut DeclaredQueue> {
        if !self.queues.contains_key(name) {
            return Err(not_found("queue", name, &self.queues));
        }
        Ok(self.queues.get_mut(name).expect("it is there"))
    }

    pub fn lookup(&self, name: &str) -> Result<Arc<Function>> {
        let function = self.functions.get(name).map(|function| function.handle.clone());
        function.ok_or_else(|| not_found("queue or function", name, &self.functions))
    }

    pub fn add_queue(
        &mut self,
        name: &str,
        isolation: Isolation,
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.check_new("queue", name)?;
        let mut function = FunctionOptions::default();
        let mut queue =
            DeclaredQueue { isolation, options: QueueOptions::default(), started: None };
        if matches!(queue.isolation, Isolation::Process(_)) {
            queue.options.max_workers = os::usable_cpus();
        }
        apply(options, &mut function, Some(&mut queue.options))
            .and_then(|()| queue.check())
            .map_err(|error| error.in_queue(name))?;
        if let Phase::Running(services) = &self.phase {
            if queue.isolation.forks_the_host() {
                return Err(too_late_to_fork(name, "the scheduler has started"));
            }
            let settings = queue.settings(&self.options);
            queue.started.insert(Queue::new(name, &queue.isolation, settings, services)?).start();
        }
        self.queues.insert(name.to_owned(), queue);
        self.insert_function(name, name, function);
        Ok(())
    }

    pub fn add_function(
        &mut self,
        name: &str,
        queues: &[&str],
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.check_new("function", name)?;
        queues.iter().try_for_each(|queue| self.queue(queue).map(drop))?;
        let [queue] = queues else {
            let count = queues.len();
            return Err(Error::invalid(format_args!(
                "function {name:?} must have one queue, not {count}"
            )));
        };
        let mut function = FunctionOptions::default();
        apply(options, &mut function, None)?;
        self.insert_function(name, queue, function);
        Ok(())
    }

    fn check_new(&self, kind: &str, name: &str) -> Result<()> {
        if self.functions.contains_key(name) {
            return Err(Error::invalid(format_args!(
                "there is a queue or function {name:?} already"
            )));
        }
        check_name(kind, name)
    }

    fn insert_function(&mut self, name: &str, queue: &str, options: FunctionOptions) {
        let handle = Arc::new(Function::new(self.route(queue, &options)));
        let function = DeclaredFunction { queue: queue.to_owned(), options, handle };
        self.functions.insert(name.to_owned(), function);
    }

    pub fn set(&mut self, target: Option<&str>, options: &[(&str, &str)]) -> Result<()> {
        let Some(name) = target else { return self.set_on_scheduler(options) };
        self.lookup(name)?;
        let function = self.functions.get_mut(name).expect("it was found");
        let mut changed = function.options.clone();
        let Some(queue) = self.queues.get_mut(name) else {
            apply(options, &mut changed, None)?;
            function.options = changed;
            self.reroute(|function| function == name);
            return Ok(());
        };
        let mut new = queue.options.clone();
        let mut change = || {
            apply(options, &mut changed, Some(&mut new))?;
            // Before the start, options may pass through a contradiction on their way.
            if matches!(self.phase, Phase::Running(_)) {
                new.check()?;
                if new.keep_fds != queue.options.keep_fds {
                    return Err(Error::invalid(
                        "keep_fds cannot change while the queue is running",
                    ));
                }
            }
            Ok(())
        };
        change().map_err(|error| error.in_queue(name))?;
        (function.options, queue.options) = (changed, new);
        queue.started.as_ref().inspect(|started| started.apply(queue.settings(&self.options)));
        self.reroute(|function| self.functions[function].queue == name);
        Ok(())
    }

    fn set_on_scheduler(&mut self, options: &[(&str, &str)]) -> Result<()> {
        let mut changed = self.options.clone();
        for (option, value) in options {
            if !changed.set(option, value)? {
                return Err(options::unknown(option, "scheduler"));
            }
        }
        self.options = changed;
        for queue in self.queues.values() {
            queue.started.as_ref().inspect(|started| started.apply(queue.settings(&self.options)));
        }
        self.reroute(|_| true);
        Ok(())
    }

    fn route(&self, queue: &str, options: &FunctionOptions) -> Result<Route> {
        match (&self.queues[queue].started, &self.phase) {
            (_, Phase::Forked) => Err(Error::forked()),
            (Some(queue), _) => Ok(Route {
                queue: queue.clone(),
                settings: queue.settings(),
                options: options.clone(),
            }),
            (None, Phase::New) => Err(Error::invalid("the scheduler has not been started")),
            (None, _) => Err(Error::new(Status::Shutdown, "the scheduler has been shut down")),
        }
    }

    pub fn reroute(&self, which: impl Fn(&str) -> bool) {
        for (_, function) in self.functions.iter().filter(|(name, _)| which(name)) {
            function.handle.reroute(self.route(&function.queue, &function.options));
        }
    }

    pub fn queue_stats(&self) -> BTreeMap<String, QueueStats> {
        let stats = |queue: &DeclaredQueue| match &queue.started {
            Some(started) => started.stats(),
            None => QueueStats { waiting: vec![0; queue.options.wait_lists], ..Default::default() },
        };
        self.queues.iter().map(|(name, queue)| (name.clone(), stats(queue))).collect()
    }
}

pub fn too_late_to_fork(queue: &str, obstacle: &str) -> Error {
    let message = format_args!(
        "its workers are copies of the host, which cannot be forked now that {obstacle}; \
         add the queue and start the scheduler before the program starts any thread"
    );
    Error::invalid(message).in_queue(queue)
}
