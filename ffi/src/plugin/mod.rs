//! Plugins: handlers in a shared library, which reach Tymeac through a table that their job carries.

mod elf;
mod image;
mod table;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io, ptr};

use libloading::os::unix::Library;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tymeac_core::{
    Binding, Error, Handler, Isolation, Job, Launcher, Recipe, Result, Scheduler, Session, Status,
};

use crate::arguments::UserData;
use crate::binding::CBinding;
use crate::handle::tymeac_scheduler;
use crate::handler::CHandler;
use image::Image;
pub use table::TABLE_NAMES;
pub(crate) use table::{TABLE, Table};

/// What a plugin queue was declared with.
#[derive(Clone)]
pub struct Plugin {
    path: PathBuf,
    symbol: String,
    /// What starts its template, or `None` for threads.
    command: Option<Vec<CString>>,
}

/// One build of a plugin.
struct Build {
    plugin: Plugin,
    scheduler: UserData,
    address: String,
    snapshot: Mutex<Snapshot>,
    handler: OnceCell<CHandler>,
}

/// The library as it was read. Once that has loaded it stays; until then each failure has the file
/// read again, so that a queue recovers when the file has been put right.
#[derive(Default)]
struct Snapshot {
    bytes: Option<Arc<Vec<u8>>>,
    has_loaded: bool,
    /// A template's, which it keeps open to name the frames of its workers.
    image: Option<Image>,
}

impl Plugin {
    pub fn new(library: &Path, symbol: &str, command: Option<Vec<CString>>) -> Result<Self> {
        if symbol.is_empty() || symbol.contains('\0') {
            return Err(Error::invalid(format_args!("{symbol:?} cannot be a symbol")));
        }
        let path = path::absolute(library).map_err(|cause| {
            Error::invalid(format_args!("{library:?} cannot be a library: {cause}"))
        })?;
        Ok(Self { path, symbol: symbol.to_owned(), command })
    }

    /// The same in another library, if there is one.
    pub(crate) fn with_library(&self, library: Option<&Path>) -> Result<Self> {
        Self::new(library.unwrap_or(&self.path), &self.symbol, self.command.clone())
    }

    /// Reads the library now, and says whether that could be done.
    pub(crate) fn build(&self, scheduler: &tymeac_scheduler) -> (Isolation, Result<()>) {
        let build = Arc::new(Build::new(self.clone(), scheduler, Snapshot::default()));
        let read = build.bytes_of_library().map(drop);
        let isolation = match self.command.clone() {
            Some(command) => Isolation::Process(Launcher::Command { command, recipe: build }),
            None => Isolation::Thread(build),
        };
        (isolation, read)
    }

    fn cannot_load(&self, cause: impl fmt::Display) -> Error {
        Error::new(Status::Startup, format_args!("cannot load {:?}: {cause}", self.path))
    }
}

impl Build {
    fn new(plugin: Plugin, scheduler: &tymeac_scheduler, snapshot: Snapshot) -> Self {
        Self {
            plugin,
            scheduler: scheduler.as_user_data(),
            address: scheduler.core.address().to_owned(),
            snapshot: snapshot.into(),
            handler: OnceCell::new(),
        }
    }

    fn bytes_of_library(&self) -> Result<Arc<Vec<u8>>> {
        let bytes = &mut self.snapshot.lock().bytes;
        if bytes.is_none() {
            *bytes = Some(
                image::read(&self.plugin.path).map_err(|why| self.plugin.cannot_load(why))?.into(),
            );
        }
        Ok(bytes.clone().expect("it has been read"))
    }

    fn handler(&self) -> Result<&CHandler> {
        self.handler.get_or_try_init(|| {
            let loaded = self.load();
            self.note_loading(loaded.is_ok());
            loaded
        })
    }

    fn load(&self) -> Result<CHandler> {
        let Plugin { path, symbol, .. } = &self.plugin;
        let in_template = self.snapshot.lock().image.as_ref().map(Image::load);
        let library = match in_template {
            Some(loaded) => loaded,
            None => Image::new(path, &self.bytes_of_library()?).and_then(|image| image.load()),
        };
        let library = library.map_err(|cause| {
            let has_wrong_header = cause.to_string().contains("undefined symbol: tymeac_");
            let hint = if has_wrong_header { "; a plugin includes <tymeac_plugin.h>" } else { "" };
            self.plugin.cannot_load(format_args!("{cause}{hint}"))
        })?;
        // SAFETY: the header says what types a plugin's symbols have, and the library stays loaded.
        let (run, open, close) = unsafe {
            (
                find(library, symbol, ""),
                find(library, symbol, "_open"),
                find(library, symbol, "_close"),
            )
        };
        let hint = "it must be neither static nor hidden, and in C++ it must be extern \"C\"";
        let missing = || self.plugin.cannot_load(format_args!("it exports no {symbol:?}; {hint}"));
        let handler = CHandler::new(
            self.scheduler,
            run.ok_or_else(missing)?,
            UserData::new(ptr::null_mut()),
            false,
        );
        handler.set_hooks(open, close, false);
        Ok(handler)
    }
}

/// # Safety
/// If the library has the symbol, `F` must be a pointer to it.
unsafe fn find<F: Copy>(library: &Library, symbol: &str, suffix: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<F>(format!("{symbol}{suffix}")) }.ok().map(|found| *found)
}

impl Handler for Build {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(CBinding::default())
    }

    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        self.handler()?.open(job)
    }

    fn preload(&self) -> Result<()> {
        self.handler().map(drop)
    }

    fn takes_only_bytes(&self) -> bool {
        true
    }
}

impl Recipe for Build {
    fn bytes(&self) -> Result<Vec<u8>> {
        let Plugin { path, symbol, .. } = &self.plugin;
        let words = (path.as_os_str().as_bytes(), symbol, &self.address);
        let words = postcard::to_stdvec(&words).expect("every length is known");
        Ok([&words[..], &self.bytes_of_library()?].concat())
    }

    fn note_loading(&self, has_succeeded: bool) {
        let mut snapshot = self.snapshot.lock();
        snapshot.has_loaded |= has_succeeded;
        if !snapshot.has_loaded {
            snapshot.bytes = None;
        }
    }

    fn takes_only_bytes(&self) -> bool {
        true
    }
}

/// The main function of a plugin queue's template.
///
/// # Safety
/// As for [`tymeac_core::run_template`].
pub unsafe fn run_plugin_template(arguments: &[String]) -> Error {
    let prepare = |recipe: Vec<u8>| {
        let ((path, symbol, address), bytes): ((&[u8], _, _), _) =
            postcard::take_from_bytes(&recipe).map_err(Error::invalid)?;
        let plugin = Plugin::new(Path::new(OsStr::from_bytes(path)), symbol, None)?;
        let image =
            Some(Image::new(&plugin.path, bytes).map_err(|cause| plugin.cannot_load(cause))?);
        let scheduler = tymeac_scheduler::of_c(|it| Ok(Scheduler::stand_in(address, it)))?;
        Ok(Build::new(plugin, Box::leak(scheduler), Snapshot { image, ..Snapshot::default() }))
    };
    // SAFETY: the caller's promise.
    unsafe { tymeac_core::run_template(arguments, prepare) }
}

/// The argument that makes the `tymeac` command the template of a plugin.
pub const AS_TEMPLATE: &CStr = c"--as-template";

pub(crate) fn installed_template() -> Result<Vec<CString>> {
    installed_command(AS_TEMPLATE)
}

/// The `tymeac` command, by the link that `make install` puts beside the shared library. A program
/// that has the static one finds the shared one as if it had been linked with that.
pub(crate) fn installed_command(role: &CStr) -> Result<Vec<CString>> {
    let find = || {
        // SAFETY: the library's code is this code.
        let library =
            unsafe { Library::new("libtymeac.so.1") }.map_err(io::Error::other)?.into_raw();
        let mut folder = [0 as c_char; libc::PATH_MAX as usize + 1];
        // SAFETY: the handle is open, and the buffer has room for any path and its NUL.
        let folder = unsafe {
            libc::dlinfo(library, libc::RTLD_DI_ORIGIN, folder.as_mut_ptr().cast());
            Path::new(OsStr::from_bytes(CStr::from_ptr(folder.as_ptr()).to_bytes()))
        };
        Ok::<_, io::Error>(CString::new(
            folder.join("tymeac/template").into_os_string().into_vec(),
        )?)
    };
    let what =
        "its worker processes need libtymeac.so.1 on the library path, and its tymeac/template";
    Ok(vec![find().map_err(|_| Error::new(Status::Startup, what))?, role.into()])
}
