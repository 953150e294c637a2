//! The parts of a request, as Python sees them.

use std::any::Any;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Companion, Finalized, NamedPart, Outcome, Request, Status};

use crate::gil::call;
use crate::reply::Reply;
use crate::request::{self, Opened, RequestBase};
use crate::{errors, imported};

/// The one `Request` of each part, for the callers and the later parts to share. A thread's result is
/// moved into the `Request` that reads it first, where the garbage collector can see it.
pub struct Family(Py<PyDict>);

impl Family {
    pub fn new(py: Python<'_>) -> Self {
        Self(PyDict::new(py).unbind())
    }

    /// That of the work which the request shares, if the outcome may be objects. Ask once.
    pub fn of_holder(py: Python<'_>, request: &Request) -> Option<Self> {
        let companion = request.take_companion()?;
        Some((&*companion as &dyn Any).downcast_ref::<KeptFamily>()?.0.clone_ref(py))
    }

    /// For a part that has ended.
    pub fn read<'py>(
        &self,
        py: Python<'py>,
        part: &Request,
    ) -> PyResult<Opened<Bound<'py, PyAny>>> {
        self.member(py, part)?.get().read(py)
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

    fn member<'py>(&self, py: Python<'py>, part: &Request) -> PyResult<Bound<'py, RequestBase>> {
        // A member keeps its record alive, so no other can have this address.
        let (members, key) = (self.0.bind(py), part.as_raw() as usize);
        let member = match members.get_item(key)? {
            Some(member) => member,
            None => {
                members
                    .set_default_with_result(
                        key,
                        RequestBase::wrap(py, || Ok((part.clone(), None)))?,
                    )?
                    .1
            }
        };
        Ok(member.cast_into()?)
    }

    pub fn by_queue<'py>(
        &self,
        py: Python<'py>,
        parts: &[NamedPart],
    ) -> PyResult<Bound<'py, PyDict>> {
        let named = PyDict::new(py);
        parts
            .iter()
            .try_for_each(|(queue, part)| named.set_item(&**queue, self.member(py, part)?))?;
        Ok(named)
    }

    /// As [`request::open`], for the outcome of all these parts together.
    pub fn open<'py>(
        &self,
        py: Python<'py>,
        parts: &[NamedPart],
        outcome: &Outcome,
    ) -> Opened<Bound<'py, PyAny>> {
        let open = || match (outcome, Request::agent_among(parts)) {
            (Err(error), _) if error.status() != Status::Failed => Ok(request::open(py, outcome)),
            (_, Some(agent)) => self.read(py, agent),
            (Err(error), None) => {
                let make = imported!(py, "tymeac._errors", "of_parts")?;
                Ok(Err(call(make, (error.to_string(), self.by_queue(py, parts)?))?))
            }
            (Ok(_), None) => {
                let results = PyDict::new(py);
                for (queue, part) in parts {
                    let result = self.read(py, part)?;
                    results.set_item(&**queue, result.map_err(PyErr::from_value)?)?;
                }
                Ok(Ok(results.into_any()))
            }
        };
        request::or_failure(py, open())
    }
}

/// A family as the core keeps it, for those who come to the work later.
pub struct KeptFamily(pub Finalized<Family>);

impl Companion for KeptFamily {
    fn export(&self, part: &Request) -> Outcome {
        let outcome = part.share_outcome().expect("it has ended");
        if !part.outcome().is_some_and(request::has_parcel) {
            return outcome;
        }
        Python::attach(|py| {
            let reply =
                Reply { as_object: false, as_bytes: true, is_prompt: false, is_standard: false };
            match (request::or_failure(py, self.0.read(py, part)), outcome) {
                (Err(raised), Err(error)) => {
                    Err(error.with_encoded_detail(errors::encode(py, &PyErr::from_value(raised))))
                }
                (opened, _) => reply.outcome(py, opened.map_err(PyErr::from_value)),
            }
        })
    }
}
