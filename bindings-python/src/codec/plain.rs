//! Encoding immutable built-in values without pickle. Most calls have nothing else, pickling would
//! be most of their cost, and it would copy large `bytes` twice more.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyString, PyTuple};
use tymeac_core::{Foreign, Payload};

use super::Arguments;

const NONE: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const BYTES: u8 = 5;
const STR: u8 = 6;
const TUPLE: u8 = 7;

/// Past this many values pickle is as quick, and keeps shared ones shared.
const MAX_VALUES: usize = 64;
/// `bytes` longer than this are referred to until they are copied into the channel.
const LARGE: usize = 4096;

pub struct Writer {
    small: Vec<u8>,
    /// Each with the offset in `small` at which it belongs.
    large: Vec<(usize, PyBackedBytes)>,
    values: usize,
}

impl Default for Writer {
    #[inline]
    fn default() -> Self {
        Self { small: Vec::with_capacity(128), large: Vec::new(), values: 0 }
    }
}

impl Writer {
    /// Returns `None` if something is not plain, here and below.
    #[inline]
    pub fn write_call(
        &mut self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> Option<()> {
        self.write(args)?;
        let mut keywords = kwargs.into_iter().flatten();
        keywords.try_for_each(|(name, value)| self.write(&name).and(self.write(&value)))
    }

    pub fn write(&mut self, value: &Bound<'_, PyAny>) -> Option<()> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return None;
        }
        if let Ok(int) = value.cast_exact::<PyInt>() {
            self.put(INT, int.extract::<i64>().ok()? as u64);
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.small.extend([TUPLE, tuple.len().try_into().ok()?]);
            tuple.iter_borrowed().try_for_each(|item| self.write(&item))?;
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            self.put(BYTES, bytes.as_bytes().len() as u64);
            self.append(bytes);
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text.to_str().ok()?;
            self.put(STR, text.len() as u64);
            self.small.extend(text.as_bytes());
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            self.put(FLOAT, float.value().to_bits());
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.small.push(if flag.is_true() { TRUE } else { FALSE });
        } else {
            value.is_none().then(|| self.small.push(NONE))?;
        }
        Some(())
    }

    fn put(&mut self, kind: u8, word: u64) {
        self.small.push(kind);
        self.small.extend(word.to_le_bytes());
    }

    pub fn append(&mut self, bytes: &Bound<'_, PyBytes>) {
        if bytes.as_bytes().len() > LARGE {
            self.large.push((self.small.len(), bytes.clone().into()));
        } else {
            self.small.extend(bytes.as_bytes());
        }
    }

    #[inline]
    pub fn finish(self) -> tymeac_core::Result<Payload> {
        match (self.large.is_empty(), self.small.len() <= LARGE) {
            (true, true) => Payload::copy_as(&self.small, true),
            _ => Ok(Payload::foreign(self)),
        }
    }
}

/// Large `bytes`, which are not copied before they have to be.
struct Borrowed(PyBackedBytes);

impl Foreign for Borrowed {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[inline]
pub fn unencoded(bytes: &Bound<'_, PyBytes>) -> tymeac_core::Result<Payload> {
    match bytes.as_bytes() {
        small if small.len() <= LARGE => Payload::copy_of(small),
        _ => Ok(Payload::foreign(Borrowed(bytes.clone().into()))),
    }
}

impl Foreign for Writer {
    fn is_encoded(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.small.len() + self.large.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        let mut written = 0;
        for (offset, bytes) in &self.large {
            write(&self.small[written..*offset]);
            write(bytes);
            written = *offset;
        }
        write(&self.small[written..]);
    }
}

/// Trusts nothing: a worker may have overwritten what it wrote.
pub struct Reader<'a, 'py> {
    py: Python<'py>,
    rest: &'a [u8],
    values: usize,
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(py: Python<'py>, bytes: &'a [u8]) -> Self {
        Self { py, rest: bytes, values: 0 }
    }

    #[inline]
    pub fn read_call(&mut self) -> PyResult<Arguments<'py>> {
        let args = self.read()?.cast_into()?;
        let mut kwargs = None;
        while !self.rest.is_empty() {
            kwargs
                .get_or_insert_with(|| PyDict::new(self.py))
                .set_item(self.read()?, self.read()?)?;
        }
        Ok((args, kwargs))
    }

    pub fn read(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        self.values += 1;
        match self.take(1)?[0] {
            _ if self.values > MAX_VALUES => Err(damaged()),
            NONE => Ok(py.None().into_bound(py)),
            kind @ (FALSE | TRUE) => (kind == TRUE).into_bound_py_any(py),
            INT => (self.word()? as i64).into_bound_py_any(py),
            FLOAT => f64::from_bits(self.word()?).into_bound_py_any(py),
            BYTES => Ok(PyBytes::new(py, self.sized()?).into_any()),
            STR => Ok(PyString::from_bytes(py, self.sized()?)?.into_any()),
            TUPLE => {
                let items: PyResult<Vec<_>> = (0..self.take(1)?[0]).map(|_| self.read()).collect();
                Ok(PyTuple::new(py, items?)?.into_any())
            }
            _ => Err(damaged()),
        }
    }

    fn take(&mut self, len: usize) -> PyResult<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(damaged)
    }

    fn word(&mut self) -> PyResult<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into()?))
    }

    fn sized(&mut self) -> PyResult<&'a [u8]> {
        let len = self.word()?;
        self.take(len as usize)
    }
}

#[cold]
fn damaged() -> PyErr {
    PyValueError::new_err("a value was damaged on its way between processes")
}
