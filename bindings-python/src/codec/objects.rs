//! A call as Python's own objects, on its way to a thread. It is three words, which the core keeps
//! in the request's record.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{Companion, Finalized, Foreign, Payload};

use crate::family::{Family, KeptFamily};
use crate::parcel::encoded_if_need_be;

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

const _: () = assert!(size_of::<Call>() == 24);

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

encoded_if_need_be!(
    Call,
    fn companion(&self) -> Option<Arc<dyn Companion>> {
        let family = self.objects()?.family.as_ref()?;
        Some(Arc::new(KeptFamily(Python::attach(|py| family.clone_ref(py)).into())))
    }
);
