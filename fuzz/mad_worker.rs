//! The fuzz target. Its driver is in the core, where it can reach the pump.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| drop(tymeac_core::fuzzing::play(script)));
