//! Naming the frames of a worker's stack. Its template does it, and remembers what it has read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use addr2line::Loader;

use crate::os::stack::{Place, place_of};

/// Past this many files, those that have been read are forgotten.
const MAX_FILES: usize = 64;
/// A longer name loses its template arguments.
const LONG_NAME: usize = 100;

#[derive(Default)]
pub struct Symbols(HashMap<Vec<u8>, CodeFile>);

/// An inode, a size and the time of the last change.
type Version = (u64, u64, i64, i64);

struct CodeFile {
    /// Its contents are mapped, and must not be read once the file has been overwritten.
    version: Option<Version>,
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
        let path = Path::new(OsStr::from_bytes(file));
        let found = path.metadata().ok().filter(|found| found.is_file());
        let version = found.map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()));
        if self.0.get(file).is_none_or(|known| known.version != version) {
            self.0.insert(file.to_vec(), CodeFile::read(path, version));
        }
        let CodeFile { name, contents, .. } = &self.0[file];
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
            lines.push(format!("{function} at {source}:{line} ({name})"));
        }
        if lines.is_empty() {
            lines.push(format!("{} ({name}+{offset:#x})", shortened(function)));
        }
        lines
    }
}

impl CodeFile {
    fn read(path: &Path, version: Option<Version>) -> Self {
        // A plugin's private copy, and the program itself, go by a link under /proc.
        let target = fs::read_link(path).ok().filter(|_| path.starts_with("/proc"));
        let name =
            target.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy();
        Self {
            name: name.trim_start_matches("memfd:").trim_end_matches(" (deleted)").to_owned(),
            contents: version.and_then(|_| Loader::new(path).ok()),
            version,
        }
    }
}

/// Rust's older mangling is that of C++, with a hash as the last name.
fn is_rust(symbol: &str) -> bool {
    let has_hash = symbol.rsplit_once("17h").is_some_and(|(_, end)| end.get(16..17) == Some("E"));
    symbol.starts_with("_R") || (symbol.starts_with("_ZN") && has_hash)
}

fn shortened(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0);
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) if !short.ends_with("operator") && !short.ends_with("operator<") => {
                short += "<...>";
                depth = 1;
            }
            (_, 0) => short.push(character),
            ('<', _) => depth += 1,
            ('>', _) => depth -= 1,
            _ => {}
        }
    }
    if name.len() > LONG_NAME { short } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_name_loses_its_template_arguments() {
        assert_eq!(shortened("f<int>(g<char>)"), "f<int>(g<char>)");
        let long = format!("f<a<{}>, b>::operator<<(g<char>)", "x".repeat(LONG_NAME));
        assert_eq!(shortened(&long), "f<...>::operator<<(g<...>)");
    }
}
