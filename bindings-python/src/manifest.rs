//! What a pickle needs beside itself, such as a script's functions and their globals. It is put
//! together once, and used for as long as none of what went into it has been rebound.

use std::sync::{Arc, Mutex};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyFunction, PyWeakrefMethods, PyWeakrefReference};
use tymeac_core::{Foreign, Payload};

use crate::errors::OrRaise;

/// Bytes that this process's workers can fetch by number while it, or a request that needs it, lives.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Annex(Arc<tymeac_core::Annex>);

struct Contents {
    bytes: PyBackedBytes,
    _named: Vec<Arc<tymeac_core::Annex>>,
}

impl Foreign for Contents {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

#[pymethods]
impl Annex {
    /// `named` are those that its bytes name in turn.
    #[new]
    fn new(number: u64, bytes: PyBackedBytes, named: Vec<Bound<'_, Self>>) -> Self {
        let _named = named.iter().map(|annex| annex.get().0.clone()).collect();
        Self(tymeac_core::Annex::new(number, Payload::foreign(Contents { bytes, _named })))
    }

    #[getter]
    fn number(&self) -> u64 {
        self.0.number()
    }

    /// This process's own of that number.
    #[staticmethod]
    fn find(number: u64) -> Option<Self> {
        tymeac_core::Annex::find(number).map(Self)
    }

    /// The bytes of one that this process or its host has.
    #[staticmethod]
    fn fetch(py: Python<'_>, number: u64) -> PyResult<Option<Bound<'_, PyBytes>>> {
        let contents = py.detach(|| tymeac_core::Annex::fetch(number)).or_raise(py)?;
        Ok(contents.map(|contents| PyBytes::new(py, contents.bytes())))
    }
}

/// An object that can be recognised later. It is not kept alive if that can be helped.
enum Seen {
    Weakly(Py<PyWeakrefReference>),
    Strongly(Py<PyAny>),
}

impl Seen {
    fn new(object: &Bound<'_, PyAny>) -> Self {
        let weakly = PyWeakrefReference::new(object).map(Bound::unbind);
        weakly.map_or_else(|_| Self::Strongly(object.clone().unbind()), Self::Weakly)
    }

    #[inline]
    fn get<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        match self {
            Self::Weakly(reference) => reference.bind(py).upgrade(),
            Self::Strongly(object) => Some(object.bind(py).clone()),
        }
    }

    #[inline]
    fn is(&self, object: &Bound<'_, PyAny>) -> bool {
        self.get(object.py()).is_some_and(|seen| seen.is(object))
    }
}

enum Sighting {
    Global { names: Py<PyDict>, name: Py<PyAny>, value: Option<Seen> },
    Attributes { owner: Seen, values: Vec<Seen> },
}

/// Shows `visit` all that can be rebound in an object, and stops if that returns false.
#[inline]
fn all_attributes(
    owner: &Bound<'_, PyAny>,
    mut visit: impl FnMut(&Bound<'_, PyAny>) -> bool,
) -> PyResult<bool> {
    let py = owner.py();
    if owner.is_instance_of::<PyFunction>() {
        let mut defaults = [intern!(py, "__defaults__"), intern!(py, "__kwdefaults__")].into_iter();
        if !defaults.all(|name| owner.getattr(name).is_ok_and(|value| visit(&value))) {
            return Ok(false);
        }
        let closure = owner.getattr(intern!(py, "__closure__"))?;
        for cell in
            (!closure.is_none()).then(|| closure.try_iter()).transpose()?.into_iter().flatten()
        {
            if cell?.getattr(intern!(py, "cell_contents")).is_ok_and(|value| !visit(&value)) {
                return Ok(false);
            }
        }
    }
    let attributes = owner.getattr(intern!(py, "__dict__"))?;
    if attributes.len()? > 0 {
        for value in attributes.call_method0(intern!(py, "values"))?.try_iter()? {
            if !visit(&value?) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Sighting {
    #[inline]
    fn holds(&self, py: Python<'_>) -> bool {
        match self {
            Self::Global { names, name, value } => match (names.bind(py).get_item(name), value) {
                (Ok(Some(now)), Some(seen)) => seen.is(&now),
                (now, seen) => matches!((now, seen), (Ok(None), None)),
            },
            Self::Attributes { owner, values } => owner.get(py).is_some_and(|owner| {
                let mut values = values.iter();
                all_attributes(&owner, |now| values.next().is_some_and(|seen| seen.is(now)))
                    .is_ok_and(|are_same| are_same && values.next().is_none())
            }),
        }
    }
}

/// What things were bound to as a manifest was put together.
#[pyclass(frozen, module = "tymeac._native")]
#[derive(Default)]
pub struct Sightings(Mutex<Vec<Sighting>>);

#[pymethods]
impl Sightings {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add_global(&self, names: Bound<'_, PyDict>, name: Bound<'_, PyAny>) -> PyResult<()> {
        let value = names.get_item(&name)?.as_ref().map(Seen::new);
        self.add(Sighting::Global { names: names.unbind(), name: name.unbind(), value });
        Ok(())
    }

    fn add_attributes(&self, owner: Bound<'_, PyAny>) -> PyResult<()> {
        let mut values = Vec::new();
        all_attributes(&owner, |value| {
            values.push(Seen::new(value));
            true
        })?;
        self.add(Sighting::Attributes { owner: Seen::new(&owner), values });
        Ok(())
    }
}

impl Sightings {
    fn add(&self, sighting: Sighting) {
        self.0.lock().expect("nothing panics under it").push(sighting);
    }
}

pub enum Carriage {
    /// It goes with each pickle.
    Inline(Py<PyBytes>),
    Annexed(Arc<tymeac_core::Annex>),
    /// Its annex lives as long as the process, so no request has to hold it.
    Pinned,
}

#[pyclass(frozen, module = "tymeac._native")]
pub struct Manifest {
    pub number: u64,
    pub carriage: Carriage,
    sightings: Vec<Sighting>,
}

#[pymethods]
impl Manifest {
    /// `records` are its bytes, their annex, or `None` if that is pinned.
    #[new]
    fn new(number: u64, records: &Bound<'_, PyAny>, sightings: &Sightings) -> PyResult<Self> {
        let carriage = match records.cast::<Annex>() {
            Ok(annex) => Carriage::Annexed(annex.get().0.clone()),
            Err(_) if records.is_none() => Carriage::Pinned,
            Err(_) => Carriage::Inline(records.cast::<PyBytes>()?.clone().unbind()),
        };
        let sightings = std::mem::take(&mut *sightings.0.lock().expect("nothing panics under it"));
        Ok(Self { number, carriage, sightings })
    }

    #[inline]
    pub fn is_current(&self, py: Python<'_>) -> bool {
        self.sightings.iter().all(|sighting| sighting.holds(py))
    }
}
