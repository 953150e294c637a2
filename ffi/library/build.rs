//! How `libtymeac.so` is linked.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtymeac.so.1");
    // A plugin's table must lead to this copy of the code, though Python's module has another.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
    // Its threads and its fork handler must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
