fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtymeac.so.1");
    // Its threads and its fork handler must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
