//! Payloads that are Python's own objects, on their way to and from a thread. Each is three words,
//! which the core keeps in the request's record.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Companion, Finalized, Foreign, Payload};

use crate::parts::{Family, KeptFamily};

/// A call on its way to a thread.
pub struct Call(Finalized<Form>);

enum Form {
    /// Up to three arguments and nothing else. Letting their tuple go spares the garbage collector.
    Bare(Py<PyAny>, [Option<Py<PyAny>>; 2]),
    Full(Box<Objects>),
}

pub struct Objects {
    pub args: Py<PyTuple>,
    pub kwargs: Option<Py<PyDict>>,
    /// The caller's context variables, if it has any.
    pub context: Option<Py<PyAny>>,
    pub family: Option<Family>,
    /// For the parts that run in processes.
    pub encoded: Option<Payload>,
}

/// A result or an exception on its way from a thread. Its reader takes it out.
pub struct Parcel {
    value: Finalized<Mutex<Option<Py<PyAny>>>>,
    encoded: Option<Box<Payload>>,
}

const _: () = assert!(size_of::<Call>() == 24 && size_of::<Parcel>() == 24);

impl Call {
    /// `None` unless there are one to three.
    #[inline]
    pub fn bare(args: &[Bound<'_, PyAny>]) -> Option<Self> {
        let arg = |place: usize| args.get(place).map(|arg| arg.clone().unbind());
        let first = (args.len() <= 3).then(|| arg(0))??;
        Some(Self(Form::Bare(first, [arg(1), arg(2)]).into()))
    }

    pub fn full(objects: Objects) -> Self {
        Self(Form::Full(Box::new(objects)).into())
    }

    #[inline]
    pub fn objects(&self) -> Option<&Objects> {
        match &*self.0 {
            Form::Bare(..) => None,
            Form::Full(objects) => Some(objects),
        }
    }

    #[inline]
    pub fn with_arguments<'py, R>(
        &self,
        py: Python<'py>,
        action: impl FnOnce(&[Bound<'py, PyAny>], Option<&Bound<'py, PyDict>>) -> R,
    ) -> R {
        let bind = |arg: &Py<PyAny>| arg.bind(py).clone();
        match &*self.0 {
            Form::Bare(first, [None, _]) => action(&[first].map(bind), None),
            Form::Bare(first, [Some(second), None]) => action(&[first, second].map(bind), None),
            Form::Bare(first, [Some(second), Some(third)]) => {
                action(&[first, second, third].map(bind), None)
            }
            Form::Full(objects) => action(
                objects.args.bind(py).as_slice(),
                objects.kwargs.as_ref().map(|it| it.bind(py)),
            ),
        }
    }

    fn encoded(&self) -> Option<&Payload> {
        self.objects()?.encoded.as_ref()
    }
}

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

encoded_if_need_be!(
    Call,
    fn companion(&self) -> Option<Arc<dyn Companion>> {
        let family = self.objects()?.family.as_ref()?;
        Some(Arc::new(KeptFamily(Python::attach(|py| family.clone_ref(py)).into())))
    }
);
encoded_if_need_be!(Parcel);
