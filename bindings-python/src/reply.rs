//! What a handler returned or raised, in the form that its readers need.

use pyo3::prelude::*;
use tymeac_core::{Error, Outcome, Payload, Status};

use crate::codec;
use crate::errors;
use crate::parcel::Parcel;

#[derive(Clone, Copy)]
pub struct Reply {
    /// The request was made in this process, with objects.
    pub as_object: bool,
    /// Another process will read it.
    pub as_bytes: bool,
    /// The outcome is written out before any more of the handler's code runs on this thread.
    pub is_prompt: bool,
    /// It is for a future of an executor.
    pub is_standard: bool,
}

impl Reply {
    #[inline]
    pub fn outcome(self, py: Python<'_>, ran: PyResult<Bound<'_, PyAny>>) -> Outcome {
        ran.and_then(|result| self.output(result)).map_err(|raised| self.error(py, raised))
    }

    #[inline]
    fn output(self, result: Bound<'_, PyAny>) -> PyResult<Payload> {
        let encode = || {
            codec::encode_result(&result, !self.is_prompt).map_err(|raised| {
                match self.is_standard {
                    true => errors::standard_cause(result.py(), raised),
                    false => raised,
                }
            })
        };
        if !self.as_object {
            return encode();
        }
        let encoded = self.as_bytes.then(|| encode().map(Box::new)).transpose()?;
        Ok(Payload::foreign(Parcel::new(result.unbind(), encoded)))
    }

    pub fn error(self, py: Python<'_>, raised: PyErr) -> Error {
        let encoded = if self.as_bytes { errors::encode(py, &raised) } else { Vec::new() };
        let error = match self.as_object {
            true => errors::from_python(py, raised),
            false => Error::new(Status::Failed, raised),
        };
        error.with_encoded_detail(encoded)
    }
}
