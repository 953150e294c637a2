//! What a handler returned or raised, in the form that its readers need.

use pyo3::prelude::*;
use tymeac_core::{Error, Outcome, Payload, Status};

use crate::codec::{self, Parcel};
use crate::errors;

#[derive(Clone, Copy)]
pub struct Reply {
    /// The request was made in this process, with objects.
    pub as_object: bool,
    /// Another process will read it.
    pub as_bytes: bool,
}

impl Reply {
    #[inline]
    pub fn outcome(self, py: Python<'_>, ran: PyResult<Bound<'_, PyAny>>) -> Outcome {
        ran.and_then(|result| self.output(result)).map_err(|raised| self.error(py, raised))
    }

    #[inline]
    fn output(self, result: Bound<'_, PyAny>) -> PyResult<Payload> {
        if !self.as_object {
            return codec::encode_result(&result);
        }
        let encoded =
            self.as_bytes.then(|| codec::encode_result(&result).map(Box::new)).transpose()?;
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
