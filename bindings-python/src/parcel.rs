//! A result or an exception on its way from a thread. It is three words, which the core keeps in
//! the request's record.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Finalized, Foreign, Payload};

/// Its reader takes the value out.
pub struct Parcel {
    value: Finalized<Mutex<Option<Py<PyAny>>>>,
    encoded: Option<Box<Payload>>,
}

const _: () = assert!(size_of::<Parcel>() == 24);

impl Parcel {
    pub fn new(value: Py<PyAny>, encoded: Option<Box<Payload>>) -> Self {
        Self { value: Mutex::new(Some(value)).into(), encoded }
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

    fn encoded(&self) -> Option<&Payload> {
        self.encoded.as_deref()
    }
}

/// An object that has its bytes with it if a process needs them.
macro_rules! encoded_if_need_be {
    ($object:ty $(, $more:item)?) => {
        impl Foreign for $object {
            $($more)?

            fn has_objects(&self) -> bool {
                true
            }

            fn bytes(&self) -> &[u8] {
                self.encoded().map_or(&[], Payload::bytes)
            }

            fn is_encoded(&self) -> bool {
                self.encoded().is_none_or(Payload::is_encoded)
            }

            fn size(&self) -> usize {
                self.encoded().map_or(0, Payload::size)
            }

            fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
                self.encoded().inspect(|encoded| encoded.write_to(write));
            }
        }
    };
}
pub(crate) use encoded_if_need_be;

encoded_if_need_be!(Parcel);
