fn main() {
    // A plugin's table must lead to this copy of the code, though a libtymeac may be loaded too.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
}
