//! Payloads that are Python's own objects, on their way to and from a thread.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Finalized, Foreign, Payload};

use crate::parts::Family;

/// A call on its way to a thread.
pub struct Call {
    pub objects: Finalized<Objects>,
    /// For the parts that run in processes.
    pub(super) encoded: Option<Box<Payload>>,
}

pub struct Objects {
    pub args: Py<PyTuple>,
    pub kwargs: Option<Py<PyDict>>,
    pub context: Py<PyAny>,
    pub family: Option<Family>,
}

/// An object that has its bytes with it if a process needs them.
macro_rules! encoded_if_need_be {
    ($object:ty) => {
        impl Foreign for $object {
            fn has_objects(&self) -> bool {
                true
            }

            fn bytes(&self) -> &[u8] {
                self.encoded.as_deref().map_or(&[], Payload::bytes)
            }

            fn is_encoded(&self) -> bool {
                self.encoded.as_deref().is_none_or(Payload::is_encoded)
            }

            fn size(&self) -> usize {
                self.encoded.as_deref().map_or(0, Payload::size)
            }

            fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
                self.encoded.as_ref().inspect(|encoded| encoded.write_to(write));
            }
        }
    };
}

encoded_if_need_be!(Call);
encoded_if_need_be!(Parcel);

/// A result or an exception on its way from a thread. Its reader takes it out.
pub struct Parcel {
    value: Finalized<Mutex<Option<Py<PyAny>>>>,
    encoded: Option<Box<Payload>>,
    /// As large as a call, so that each thread's allocator reuses the one that it frees for the one
    /// that it makes. That saves a sixth of a round trip.
    _padding: [usize; 2],
}

const _: () = assert!(size_of::<Parcel>() == size_of::<Call>());

impl Parcel {
    pub fn new(value: Py<PyAny>, encoded: Option<Box<Payload>>) -> Self {
        Self { value: Mutex::new(Some(value)).into(), encoded, _padding: [0; 2] }
    }

    pub fn take(&self) -> Option<Py<PyAny>> {
        self.value.lock().ok()?.take()
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.value.try_lock().map_or(Ok(()), |value| visit.call(&*value))
    }

    pub fn peek<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        Some(self.value.lock().ok()?.as_ref()?.bind(py).clone())
    }
}
