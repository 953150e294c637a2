//! Where a remote queue's requests go. The carrying is another crate's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Remote {
    pub url: String,
    /// `NAME.FUNCTION`.
    pub target: String,
    /// What the files that `url` names are relative to.
    pub folder: PathBuf,
}

impl Remote {
    pub fn new(url: &str, target: &str, folder: &Path) -> Result<Self> {
        let wrong =
            || Error::invalid(format_args!("the target {target:?} is not like \"NAME.FUNCTION\""));
        let (name, function) = target.split_once('.').ok_or_else(wrong)?;
        let (target, folder) = (Self::target(name, function)?, folder.join("."));
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Ok(Self { url: url.to_owned(), target, folder })
    }

    /// Each name must do for a word of a subject, and for a part of a stream's name.
    pub fn target(scheduler: &str, function: &str) -> Result<String> {
        let is_banned = |c: char| c.is_whitespace() || c.is_control() || ".*>/\\".contains(c);
        match [scheduler, function].into_iter().find(|it| it.is_empty() || it.contains(is_banned)) {
            None => Ok(format!("{scheduler}.{function}")),
            Some(name) => Err(Error::invalid(format_args!(
                "{name:?} cannot be a name in NATS, where one has no space and none of . * > / \\"
            ))),
        }
    }
}
