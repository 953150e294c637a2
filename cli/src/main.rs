//! The command as `make install` has it. It is the template of a C host's plugins and remote queues too.

use std::env;
use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::sync::Arc;

use tymeac_core::config::Config;
use tymeac_core::{Isolation, run_template};
use tymeac_ffi::{
    AS_COURIER, AS_TEMPLATE, Means, remote_of, run_plugin_template, tymeac_scheduler,
};
use tymeac_nats::Courier;

const MEANS: Means = Means {
    // The running file, even once an upgrade has replaced it.
    template: || Ok([c"/proc/self/exe", AS_TEMPLATE].map(Into::into).into()),
    remote: |remote| Ok(Isolation::Thread(Arc::new(Courier::new(remote.clone())))),
};

fn main() -> ExitCode {
    let is_started =
        |role: &CStr| env::args_os().nth(1).is_some_and(|it| it.as_bytes() == role.to_bytes());
    if is_started(AS_TEMPLATE) || is_started(AS_COURIER) {
        let arguments: Vec<_> = env::args().skip(2).collect();
        // SAFETY: the program has opened nothing.
        let refusal = unsafe {
            match is_started(AS_TEMPLATE) {
                true => run_plugin_template(&arguments),
                false => run_template(&arguments, |recipe| remote_of(&recipe).map(Courier::new)),
            }
        };
        eprintln!("{refusal}");
        return ExitCode::FAILURE;
    }
    let start = |config: Config| {
        let scheduler = Box::leak(tymeac_scheduler::configured(&config, MEANS)?).core();
        scheduler.start().map(|()| scheduler.clone())
    };
    tymeac_cli::run(env::args_os().skip(1), &start).into()
}
