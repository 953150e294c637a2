//! How Python's module is configured and linked.

fn main() {
    pyo3_build_config::use_pyo3_cfgs();
    // A plugin's table must lead to this copy of the code, though a libtymeac may be loaded too.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
}
