//! The program that `libtymeac` starts as the template of a plugin queue.

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    // SAFETY: the program has opened nothing.
    eprintln!("{}", unsafe { tymeac_ffi::run_plugin_template(&arguments) });
    ExitCode::FAILURE
}
