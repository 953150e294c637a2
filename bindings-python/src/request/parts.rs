//! The parts of a request, as Python sees them.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tymeac_core::{Companion, NamedPart, Outcome, Request, Status};

use super::RequestBase;
use super::opening::{self, Opened};
use crate::calling::{call, imported};
use crate::errors;
use crate::family::{Family, KeptFamily};
use crate::reply::Reply;

impl Family {
    /// For a part that has ended.
    pub fn read<'py>(
        &self,
        py: Python<'py>,
        part: &Request,
    ) -> PyResult<Opened<Bound<'py, PyAny>>> {
        self.member(py, part)?.get().read(py)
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

    /// As [`opening::open`], for the outcome of all these parts together.
    pub fn open<'py>(
        &self,
        py: Python<'py>,
        parts: &[NamedPart],
        outcome: &Outcome,
    ) -> Opened<Bound<'py, PyAny>> {
        let open = || match (outcome, Request::agent_among(parts)) {
            (Err(error), _) if error.status() != Status::Failed => Ok(opening::open(py, outcome)),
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
        opening::or_failure(py, open())
    }
}

impl Companion for KeptFamily {
    fn export(&self, part: &Request) -> Outcome {
        let outcome = part.share_outcome().expect("it has ended");
        if !part.outcome().is_some_and(opening::has_parcel) {
            return outcome;
        }
        Python::attach(|py| {
            let reply =
                Reply { as_object: false, as_bytes: true, is_prompt: false, is_standard: false };
            match (opening::or_failure(py, self.0.read(py, part)), outcome) {
                (Err(raised), Err(error)) => {
                    Err(error.with_encoded_detail(errors::encode(py, &PyErr::from_value(raised))))
                }
                (opened, _) => reply.outcome(py, opened.map_err(PyErr::from_value)),
            }
        })
    }
}
