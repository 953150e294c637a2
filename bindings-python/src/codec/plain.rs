//! Encoding a few built-in values without pickle. Most calls have nothing else, and pickling would
//! be most of their cost.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::Arguments;
use super::memory::bytes_of;
use super::pieces::{LARGE, Pieces};

const NONE: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const BYTES: u8 = 5;
const STR: u8 = 6;
const TUPLE: u8 = 7;
const LIST: u8 = 8;
const DICT: u8 = 9;

/// Past this many values pickle is as quick, and keeps shared ones shared.
const MAX_VALUES: usize = 64;

pub struct Writer<'a> {
    out: &'a mut Pieces,
    values: usize,
    /// The addresses of the lists, dictionaries and large strings so far. One that comes twice must
    /// stay one.
    seen: Vec<usize>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Pieces) -> Self {
        Self { out, values: 0, seen: Vec::new() }
    }

    /// Returns `None` if something is not plain, here and below.
    #[inline]
    pub fn write_call(
        &mut self,
        args: &[Bound<'_, PyAny>],
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> Option<()> {
        self.values += 1;
        self.write_tuple(args)?;
        let mut keywords = kwargs.into_iter().flatten();
        keywords.try_for_each(|(name, value)| self.write(&name).and(self.write(&value)))
    }

    #[inline]
    fn write_tuple(&mut self, items: &[Bound<'_, PyAny>]) -> Option<()> {
        self.out.small.extend([TUPLE, items.len().try_into().ok()?]);
        items.iter().try_for_each(|item| self.write(item))
    }

    pub fn write(&mut self, value: &Bound<'_, PyAny>) -> Option<()> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return None;
        }
        if let Ok(int) = value.cast_exact::<PyInt>() {
            self.out.put(INT, int.extract::<i64>().ok()? as u64);
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.write_tuple(tuple.as_slice())?;
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            self.begin_string(BYTES, value, bytes.as_bytes().len())?;
            self.out.append(bytes);
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text.to_str().ok()?;
            self.begin_string(STR, value, text.len())?;
            self.out.small.extend(text.as_bytes());
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            self.out.put(FLOAT, float.value().to_bits());
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.out.small.push(if flag.is_true() { TRUE } else { FALSE });
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            let count = self.begin_mutable(LIST, value, list.len())?;
            list.iter().try_for_each(|item| self.write_counted(&item, count))?;
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let count = self.begin_mutable(DICT, value, 2 * dict.len())?;
            // The iterator panics if another thread changes the size.
            let dict = if cfg!(Py_GIL_DISABLED) { &dict.copy().ok()? } else { dict };
            dict.iter().try_for_each(|(key, item)| {
                self.write(&key).and(self.write_counted(&item, count))
            })?;
        } else {
            value.is_none().then(|| self.out.small.push(NONE))?;
        }
        Some(())
    }

    /// Returns where its count is. That grows with each item, in case another thread changes it.
    fn begin_mutable(&mut self, kind: u8, value: &Bound<'_, PyAny>, len: usize) -> Option<usize> {
        if self.values + len > MAX_VALUES {
            return None;
        }
        self.only_once(value)?;
        self.out.small.extend([kind, 0]);
        Some(self.out.small.len() - 1)
    }

    fn only_once(&mut self, value: &Bound<'_, PyAny>) -> Option<()> {
        let address = value.as_ptr().addr();
        (!self.seen.contains(&address)).then(|| self.seen.push(address))
    }

    #[inline]
    fn begin_string(&mut self, kind: u8, value: &Bound<'_, PyAny>, len: usize) -> Option<()> {
        if len > LARGE {
            self.only_once(value)?;
        }
        self.out.put(kind, len as u64);
        Some(())
    }

    fn write_counted(&mut self, item: &Bound<'_, PyAny>, count: usize) -> Option<()> {
        self.out.small[count] += 1;
        self.write(item)
    }
}

/// What is left to read. It is not trusted: a worker may have overwritten what it wrote.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> PyResult<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(damaged)
    }

    #[inline]
    pub fn byte(&mut self) -> PyResult<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn word(&mut self) -> PyResult<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into()?))
    }

    pub fn sized(&mut self) -> PyResult<&'a [u8]> {
        let len = self.word()?;
        self.take(len as usize)
    }
}

pub struct Reader<'a, 'py> {
    py: Python<'py>,
    rest: Cursor<'a>,
    values: usize,
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(py: Python<'py>, bytes: &'a [u8]) -> Self {
        Self { py, rest: Cursor(bytes), values: 0 }
    }

    #[inline]
    pub fn read_call(&mut self) -> PyResult<Arguments<'py>> {
        let args = self.read()?.cast_into()?;
        let mut kwargs = None;
        while !self.rest.0.is_empty() {
            kwargs
                .get_or_insert_with(|| PyDict::new(self.py))
                .set_item(self.read()?, self.read()?)?;
        }
        Ok((args, kwargs))
    }

    pub fn read(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        self.values += 1;
        match self.rest.byte()? {
            _ if self.values > MAX_VALUES => Err(damaged()),
            NONE => Ok(py.None().into_bound(py)),
            kind @ (FALSE | TRUE) => (kind == TRUE).into_bound_py_any(py),
            INT => (self.rest.word()? as i64).into_bound_py_any(py),
            FLOAT => f64::from_bits(self.rest.word()?).into_bound_py_any(py),
            BYTES => bytes_of(py, self.rest.sized()?),
            STR => Ok(PyString::from_bytes(py, self.rest.sized()?)?.into_any()),
            TUPLE => Ok(PyTuple::new(py, self.items()?)?.into_any()),
            LIST => Ok(PyList::new(py, self.items()?)?.into_any()),
            DICT => {
                let dict = PyDict::new(py);
                (0..self.rest.byte()?)
                    .try_for_each(|_| dict.set_item(self.read()?, self.read()?))?;
                Ok(dict.into_any())
            }
            _ => Err(damaged()),
        }
    }

    #[inline]
    fn items(&mut self) -> PyResult<Vec<Bound<'py, PyAny>>> {
        (0..self.rest.byte()?).map(|_| self.read()).collect()
    }
}

#[cold]
pub fn damaged() -> PyErr {
    PyValueError::new_err("a value was damaged on its way between processes")
}
