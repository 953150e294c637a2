//! What C has of a scheduler: the core's, with the handles and the code that go with it.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tymeac_core::{Error, Isolation, Patience, Result, Scheduler};

use crate::arguments::UserData;
use crate::binding::CBinding;
use crate::function::tymeac_function;
use crate::handler::CHandler;
use crate::inbox::Inbox;
use crate::plugin::Plugin;
use crate::registry::{register, unregister};

/// Owns queues and functions.
pub struct tymeac_scheduler {
    pub(crate) core: Arc<Scheduler>,
    pub(crate) binding: CBinding,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) handlers: Mutex<HashMap<String, Arc<CHandler>>>,
    reloadable: Mutex<HashMap<String, Reloadable>>,
    /// Not locked, since a fork may come while another thread looks a name up.
    functions: ArcSwap<HashMap<Arc<str>, Arc<tymeac_function>>>,
}

impl tymeac_scheduler {
    /// It is boxed since its plugins' jobs point to it. It must outlive them.
    pub fn new(core: Arc<Scheduler>) -> Box<Self> {
        let (binding, inbox, handlers, reloadable, functions) = Default::default();
        let scheduler = Box::new(Self { core, binding, inbox, handlers, reloadable, functions });
        register(&scheduler);
        scheduler
    }

    /// For a host that has no other binding.
    pub(crate) fn of_c(make: impl FnOnce(CBinding) -> Result<Scheduler>) -> Result<Box<Self>> {
        let binding = CBinding::default();
        let mut scheduler = Self::new(make(binding.clone())?.into());
        scheduler.binding = binding;
        Ok(scheduler)
    }

    pub fn core(&self) -> &Arc<Scheduler> {
        &self.core
    }

    pub(crate) fn as_user_data(&self) -> UserData {
        UserData::new(ptr::from_ref(self).cast_mut().cast())
    }

    /// The same handle for a name each time, which lasts as long as this does.
    pub(crate) fn lookup(&self, name: &str) -> Result<*const tymeac_function> {
        let core = self.core.lookup(name)?;
        if !self.functions.load().contains_key(name) {
            let function = Arc::new(tymeac_function { core, inbox: self.inbox.clone() });
            self.functions.rcu(|known| {
                let mut known = HashMap::clone(known);
                known.entry(name.into()).or_insert_with(|| function.clone());
                known
            });
        }
        Ok(Arc::as_ptr(&self.functions.load()[name]))
    }

    /// A library that cannot be read is no error yet. The queue fails to start until it can be.
    pub fn add_reloadable(
        &self,
        name: &str,
        code: Reloadable,
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.core.add_queue(name, code.build(self).0, options)?;
        self.reloadable.lock().insert(name.to_owned(), code);
        Ok(())
    }

    pub fn reload(
        &self,
        queue: &str,
        library: Option<&Path>,
        patience: &dyn Patience,
    ) -> Result<()> {
        if self.core.is_client() {
            return self.core.order_reload(queue, library, patience);
        }
        let adopted = Cell::new(None);
        let code = || {
            let message = "its handler is a part of the program, so there is nothing to load again";
            let old = self.reloadable.lock().get(queue).cloned();
            let new = match old.ok_or_else(|| Error::invalid(message))? {
                Reloadable::Plugin(old) => Reloadable::Plugin(old.with_library(library)?),
                _ if library.is_some() => {
                    return Err(Error::invalid("only a plugin takes a library"));
                }
                python => python,
            };
            let (code, read) = new.build(self);
            adopted.set(Some((queue.to_owned(), new)));
            read.map(|()| code).map_err(|cause| cause.keeping_old_code())
        };
        self.core.reload(queue, code, patience, || self.reloadable.lock().extend(adopted.take()))
    }
}

/// Code that is no part of the program.
#[derive(Clone)]
pub enum Reloadable {
    Plugin(Plugin),
    /// Each template imports it afresh.
    Python(Isolation),
}

impl Reloadable {
    fn build(&self, scheduler: &tymeac_scheduler) -> (Isolation, Result<()>) {
        match self {
            Self::Plugin(plugin) => plugin.build(scheduler),
            Self::Python(isolation) => (isolation.clone(), Ok(())),
        }
    }
}

impl Drop for tymeac_scheduler {
    fn drop(&mut self) {
        unregister(self);
    }
}
