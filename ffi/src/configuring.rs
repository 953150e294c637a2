//! Making a scheduler from a configuration file.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::Arc;

use tymeac_core::config::{Code, Config, QueueConfig, borrowed};
use tymeac_core::{Error, Isolation, Launcher, Remote, Result, Scheduler};

use crate::arguments::{null, optional_path};
use crate::handle::{Reloadable, tymeac_scheduler};
use crate::plugin::{Plugin, installed_template};
use crate::status::value_of;

/// It writes no bytecode, which a reload within the same second would take for the new code's.
const PYTHON_TEMPLATE: [&std::ffi::CStr; 4] =
    [c"python3", c"-B", c"-c", c"__import__('tymeac._template')._template.main()"];

/// What differs between the library and the command.
pub struct Means {
    /// The command for the template of a plugin.
    pub template: fn() -> Result<Vec<CString>>,
    pub remote: fn(&Remote) -> Result<Isolation>,
}

impl tymeac_scheduler {
    pub fn configured(config: &Config, Means { template, remote }: Means) -> Result<Box<Self>> {
        let scheduler = Self::of_c(|it| Scheduler::new(config.name.as_deref(), None, it))?;
        for QueueConfig { name, code, is_isolated, options, .. } in &config.queues {
            let reloadable = match code {
                Code::Plugin { library, symbol } => Reloadable::Plugin(Plugin::new(
                    library,
                    symbol,
                    is_isolated.then(template).transpose()?,
                )?),
                Code::Remote(target) => {
                    scheduler.core.add_queue(name, remote(target)?, &borrowed(options))?;
                    continue;
                }
                Code::Python { .. } if !is_isolated => {
                    let message = "only a Python host runs Python on its threads; use process \
                                   isolation, or the tymeac command that pip installs";
                    return Err(Error::invalid(message).in_queue(name));
                }
                Code::Python { handler, open, close } => {
                    let codec =
                        options.iter().find(|(it, _)| it == "codec").map(|(_, it)| it.trim());
                    let words = [
                        codec,
                        Some(handler),
                        open.as_deref(),
                        close.as_deref(),
                        scheduler.core.name(),
                    ];
                    let words = words.into_iter().chain([Some(scheduler.core.address())]);
                    let words = words.map(|word| word.unwrap_or_default().as_bytes());
                    // `tymeac._template` knows it by the NUL that it begins with.
                    let words: Vec<_> = [&b""[..], config.folder.as_os_str().as_bytes()]
                        .into_iter()
                        .chain(words)
                        .collect();
                    let (command, recipe) =
                        (PYTHON_TEMPLATE.map(Into::into).into(), Arc::new(words.join(&0)));
                    Reloadable::Python(Isolation::Process(Launcher::Command { command, recipe }))
                }
            };
            scheduler.add_reloadable(name, reloadable, &borrowed(options))?;
        }
        config.complete(&scheduler.core).map(|()| scheduler)
    }
}

/// Makes a scheduler with the queues, functions and options of a TOML file. It starts nothing before
/// tymeac_start. Returns NULL on failure, and tymeac_last_error then has the line and column.
///
/// A `python` handler needs process isolation, and a `python3` on the PATH that has the package.
///
/// Ownership: the caller's; end it with tymeac_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_new_from_file(path: *const c_char) -> *mut tymeac_scheduler {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let config = Config::read(unsafe { optional_path(path) }.ok_or_else(|| null("path"))?)?;
        let means = Means { template: installed_template, remote: crate::remote::in_process };
        Ok(Box::into_raw(tymeac_scheduler::configured(&config, means)?))
    })
}
