//! What the parts of a request share while it runs. `request/parts.rs` reads them through it.

use std::any::Any;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Finalized, Request};

/// The one `Request` of each part, for the callers and the later parts to share. A thread's result is
/// moved into the `Request` that reads it first, where the garbage collector can see it.
pub struct Family(pub Py<PyDict>);

impl Family {
    pub fn new(py: Python<'_>) -> Self {
        Self(PyDict::new(py).unbind())
    }

    /// That of the work which the request shares, if the outcome may be objects. Ask once.
    pub fn of_holder(py: Python<'_>, request: &Request) -> Option<Self> {
        let companion = request.take_companion()?;
        Some((&*companion as &dyn Any).downcast_ref::<KeptFamily>()?.0.clone_ref(py))
    }

    pub fn or_new(py: Python<'_>, family: Option<&Self>) -> Self {
        family.map_or_else(|| Self::new(py), |family| family.clone_ref(py))
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self(self.0.clone_ref(py))
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.0)
    }
}

/// A family as the core keeps it, for those who come to the work later.
pub struct KeptFamily(pub Finalized<Family>);
