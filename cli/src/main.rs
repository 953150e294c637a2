//! The command as `make install` has it. It is the template of its own plugins too.

use std::env;
use std::ffi::CString;
use std::process::ExitCode;

use tymeac_core::Result;
use tymeac_core::config::Config;
use tymeac_ffi::tymeac_scheduler;

const AS_TEMPLATE: &str = "--as-template";

fn own_template() -> Result<Vec<CString>> {
    // The running file, even once an upgrade has replaced it.
    Ok([c"/proc/self/exe".into(), CString::new(AS_TEMPLATE).expect("it has no NUL")].into())
}

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|first| first == AS_TEMPLATE) {
        let arguments: Vec<_> = env::args().skip(2).collect();
        // SAFETY: the program has opened nothing.
        eprintln!("{}", unsafe { tymeac_ffi::run_plugin_template(&arguments) });
        return ExitCode::FAILURE;
    }
    let start = |config: Config| {
        let scheduler = Box::leak(tymeac_scheduler::configured(&config, own_template)?).core();
        scheduler.start().map(|()| scheduler.clone())
    };
    tymeac_cli::run(env::args_os().skip(1), &start).into()
}
