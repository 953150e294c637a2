//! What an event loop needs to await requests.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::errors::OrRaise;

/// A handler's wait, which its scheduler knows of until it is ended.
#[pyclass(module = "tymeac._native")]
pub struct Watch(pub Option<tymeac_core::Watch>);

#[pymethods]
impl Watch {
    fn end(&mut self) {
        self.0 = None;
    }
}

/// Where an event loop learns which of the requests that it awaits have ended.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Mailbox(pub Arc<tymeac_core::Mailbox<u64>>);

#[pymethods]
impl Mailbox {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        Ok(Self(Arc::new(tymeac_core::Mailbox::new().or_raise(py)?)))
    }

    fn fileno(&self) -> i32 {
        self.0.fd()
    }

    fn drain(&self) -> Vec<u64> {
        std::iter::from_fn(|| self.0.next()).collect()
    }
}
