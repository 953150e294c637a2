//! `libtymeac.so` and `libtymeac.a`. Cargo optimises a library as a whole only if no Rust crate
//! can depend on it, so the code is in a crate of its own.

extern crate tymeac_ffi;
