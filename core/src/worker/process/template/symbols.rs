//! Naming the frames of a worker's stack. Its template does it, and remembers what it has read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use addr2line::Loader;

use crate::os::last_gasp::{Place, place_of};

/// Past this many files, those that have been read are forgotten.
const MAX_FILES: usize = 64;
const MAX_LINE: usize = 400;

#[derive(Default)]
pub struct Symbols(HashMap<Vec<u8>, CodeFile>);

struct CodeFile {
    name: String,
    contents: Option<Loader>,
}

impl Symbols {
    /// A line for each function, inlined ones included, with none for Tymeac's own internals.
    pub fn describe(&mut self, Place { file, offset }: Place<'_>) -> Vec<String> {
        if file.is_empty() {
            return vec![format!("? ({offset:#x})")];
        }
        if self.0.len() > MAX_FILES {
            self.0.clear();
        }
        let CodeFile { name, contents } =
            self.0.entry(file.to_vec()).or_insert_with(|| CodeFile::read(file));
        let symbol = contents.as_ref().and_then(|contents| contents.find_symbol(offset));
        if symbol.is_some_and(is_rust) && file == place_of(is_rust as fn(_) -> _ as usize).file {
            return Vec::new();
        }
        let demangled = symbol.map(|symbol| addr2line::demangle_auto(symbol.into(), None));
        let function = demangled.as_deref().unwrap_or("?");
        let mut lines = Vec::new();
        let mut frames = contents.as_ref().and_then(|contents| contents.find_frames(offset).ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let Some((source, line)) = frame.location.and_then(|it| it.file.zip(it.line)) else {
                break;
            };
            let inlined = frame.function.as_ref().and_then(|function| function.demangle().ok());
            let function = shortened(inlined.as_deref().unwrap_or(function));
            lines.push(format!("{function} at {}:{line} ({name})", shortened(source)));
        }
        if lines.is_empty() {
            lines.push(format!("{} ({name}+{offset:#x})", shortened(function)));
        }
        lines
    }
}

impl CodeFile {
    fn read(path: &[u8]) -> Self {
        let path = Path::new(OsStr::from_bytes(path));
        // A plugin's private copy, and the program itself, go by a link under /proc.
        let target = fs::read_link(path).ok().filter(|_| path.starts_with("/proc"));
        let name =
            target.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy();
        Self {
            name: name.trim_start_matches("memfd:").trim_end_matches(" (deleted)").to_owned(),
            contents: path.is_file().then(|| Loader::new(path).ok()).flatten(),
        }
    }
}

/// Rust's older mangling is that of C++, with a hash as the last name.
fn is_rust(symbol: &str) -> bool {
    let has_hash = symbol.rsplit_once("17h").is_some_and(|(_, end)| end.get(16..17) == Some("E"));
    symbol.starts_with("_R") || (symbol.starts_with("_ZN") && has_hash)
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LINE)]
}
