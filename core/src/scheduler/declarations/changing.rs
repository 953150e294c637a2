//! Changing the options of what has been declared, perhaps while it runs.

use super::{Declarations, DeclaredFunction, apply};
use crate::error::{Error, Result};
use crate::options::{self, FunctionOptions, QueueOptions};
use crate::scheduler::phases::Phase;

impl Declarations {
    pub fn set(&mut self, target: Option<&str>, options: &[(&str, &str)]) -> Result<()> {
        let Some(name) = target else { return self.set_on_scheduler(options) };
        self.lookup(name)?;
        let mut of_function = self.functions[name].options.clone();
        let mut of_queue = self.queues.get(name).map(|queue| queue.options.clone());
        let about = if of_queue.is_some() { Error::in_queue } else { Error::in_function };
        apply(options, &mut of_function, of_queue.as_mut())
            .and_then(|()| self.check_change(name, &of_function, of_queue.as_ref()))
            .map_err(|error| about(&error, name))?;
        self.functions.get_mut(name).expect("it was found").options = of_function;
        if let Some((queue, options)) = self.queues.get_mut(name).zip(of_queue) {
            queue.options = options;
        }
        self.apply_to(|other| other == name);
        Ok(())
    }

    fn check_change(
        &self,
        name: &str,
        of_function: &FunctionOptions,
        of_queue: Option<&QueueOptions>,
    ) -> Result<()> {
        let (function, queue) = (&self.functions[name], self.queues.get(name).zip(of_queue));
        self.check_agent(&function.shape, of_function)?;
        if let Some((queue, new)) = queue {
            new.check_isolation(queue.is_isolated())?;
            if new.codec != queue.options.codec {
                return Err(Error::invalid("codec can only be set as the queue is added"));
            }
        }
        // Before the start, options may pass through a contradiction on their way.
        if !matches!(self.phase, Phase::Running(_)) {
            return Ok(());
        }
        of_function.check()?;
        if of_function.durable != function.options.durable {
            return Err(Error::invalid("durable cannot change while the scheduler is running"));
        }
        if let Some((queue, new)) = queue {
            new.check()?;
            if new.keep_fds != queue.options.keep_fds {
                return Err(Error::invalid("keep_fds cannot change while the queue is running"));
            }
        }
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
}
