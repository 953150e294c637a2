//! The configuration file.

mod reading;

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};
use crate::options::FunctionOptions;
use crate::remote::Remote;
use crate::scheduler::{Scheduler, depot_of};
use reading::Source;

const MAX_SIZE: u64 = 16 << 20;

/// Options and their values, as text.
pub type Options = Vec<(String, String)>;

pub struct Config {
    pub name: Option<String>,
    /// The file's own. Paths are relative to it, and Python's modules are looked for there first.
    pub folder: PathBuf,
    pub options: Options,
    pub queues: Vec<QueueConfig>,
    pub functions: Vec<FunctionConfig>,
}

pub struct QueueConfig {
    pub name: String,
    pub code: Code,
    pub is_isolated: bool,
    /// But for its agent, which may come later in the file.
    pub options: Options,
    pub agent: Option<String>,
}

pub enum Code {
    Plugin {
        library: PathBuf,
        symbol: String,
    },
    Remote(Remote),
    /// Each is `MODULE:NAME`.
    Python {
        handler: String,
        open: Option<String>,
        close: Option<String>,
    },
}

pub struct FunctionConfig {
    pub name: String,
    pub queues: Vec<String>,
    pub after: Vec<(String, Vec<String>)>,
    pub options: Options,
}

pub fn borrowed(options: &Options) -> Vec<(&str, &str)> {
    options.iter().map(|(option, value)| (option.as_str(), value.as_str())).collect()
}

fn names(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::invalid(format_args!("cannot read {path:?}: {cause}"));
        let mut bytes = Vec::new();
        let read =
            |file| io::Read::read_to_end(&mut io::Read::take(file, MAX_SIZE + 1), &mut bytes);
        if fs::File::open(path).and_then(read).map_err(unreadable)? as u64 > MAX_SIZE {
            return Err(unreadable(io::Error::other("it is larger than 16 MiB")));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let folder = path::absolute(path).map_err(unreadable)?.with_file_name("");
        Source { path, text: &text, folder }.config()
    }

    /// Those of its queues and functions, each with its options.
    pub fn callables(&self) -> impl Iterator<Item = (&String, &Options)> {
        let queues = self.queues.iter().map(|it| (&it.name, &it.options));
        queues.chain(self.functions.iter().map(|it| (&it.name, &it.options)))
    }

    /// The functions whose durable posts this scheduler is to run.
    pub fn durable(&self) -> Vec<String> {
        let is_durable = |options: &Options| {
            let mut parsed = FunctionOptions::default();
            options.iter().for_each(|(option, value)| _ = parsed.set(option, value));
            parsed.durable
        };
        let is_remote = |name| {
            self.queues.iter().any(|it| it.name == name && matches!(it.code, Code::Remote(_)))
        };
        let durable = self
            .callables()
            .filter(|(name, options)| is_durable(options) && !is_remote(name.as_str()));
        durable.map(|(name, _)| name.clone()).collect()
    }

    /// Adds the remote queue by which local callers post to such a function.
    pub fn add_depot(&mut self, function: &str, remote: Remote) {
        let parts =
            self.functions.iter().find(|it| it.name == function).map(|it| names(&it.queues));
        let parts = parts.unwrap_or(vec![function]);
        let takes_json =
            |it: &QueueConfig| it.options.iter().any(|it| it.0 == "codec" && it.1.trim() == "json");
        let is_json = self.queues.iter().filter(|it| parts.contains(&&*it.name)).all(takes_json);
        let options = [("codec", if is_json { "json" } else { "bytes" }), ("durable", "true")];
        self.queues.push(QueueConfig {
            name: depot_of(function),
            code: Code::Remote(remote),
            is_isolated: false,
            options: options.map(|(option, value)| (option.into(), value.into())).into(),
            agent: None,
        });
    }

    /// Declares all but the queues themselves, which the binding must have added.
    pub fn complete(&self, scheduler: &Scheduler) -> Result<()> {
        scheduler.set(None, &borrowed(&self.options))?;
        for QueueConfig { name, agent, .. } in &self.queues {
            agent.iter().try_for_each(|agent| scheduler.set(Some(name), &[("agent", agent)]))?;
        }
        self.functions.iter().try_for_each(|function| function.add_to(scheduler))
    }
}

impl FunctionConfig {
    pub fn add_to(&self, scheduler: &Scheduler) -> Result<()> {
        let Self { name, queues, after, options } = self;
        let after: Vec<_> = after.iter().map(|(it, earlier)| (&**it, names(earlier))).collect();
        scheduler.add_function(name, &names(queues), &after, &borrowed(options))
    }
}
