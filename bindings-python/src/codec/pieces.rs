//! An encoded payload on its way out. What is large stays where it is until the channel takes it.

use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyBufferError, PyMemoryError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tymeac_core::{Annex, Foreign, Payload, prefer_huge_pages};

/// Anything longer is a piece of its own.
pub const LARGE: usize = 4096;

enum Piece {
    Bytes(PyBackedBytes),
    Copy(Vec<u8>),
    /// The memory of a `memoryview` that nothing else has, which keeps it in place.
    View {
        _view: Py<PyAny>,
        start: usize,
        len: usize,
    },
}

impl Piece {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Copy(bytes) => bytes,
            // SAFETY: see the variant. Only `append_view`'s caller can tell that nothing writes.
            Self::View { start, len, .. } => unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(*start), *len)
            },
        }
    }
}

pub struct Pieces {
    pub small: Vec<u8>,
    /// Each with the offset in `small` at which it belongs.
    large: Vec<(usize, Piece)>,
    /// Those that it names.
    annexes: Vec<Arc<Annex>>,
}

impl Default for Pieces {
    #[inline]
    fn default() -> Self {
        Self { small: Vec::with_capacity(128), large: Vec::new(), annexes: Vec::new() }
    }
}

impl Pieces {
    #[inline]
    pub fn put(&mut self, kind: u8, word: u64) {
        self.small.push(kind);
        self.put_word(word);
    }

    #[inline]
    pub fn put_word(&mut self, word: u64) {
        self.small.extend(word.to_le_bytes());
    }

    pub fn append(&mut self, bytes: &Bound<'_, PyBytes>) {
        if bytes.as_bytes().len() > LARGE {
            self.large.push((self.small.len(), Piece::Bytes(bytes.clone().into())));
        } else {
            self.small.extend(bytes.as_bytes());
        }
    }

    /// Takes a flat `memoryview` that nothing else has. Its memory is copied now if it `may_change`
    /// before the payload has been written.
    pub fn append_view(&mut self, view: Bound<'_, PyAny>, may_change: bool) -> PyResult<()> {
        let buffer = PyBuffer::<u8>::get(&view)?;
        if !buffer.is_c_contiguous() {
            return Err(PyBufferError::new_err("a pickle's buffer is not contiguous"));
        }
        let (start, len) = (buffer.buf_ptr().expose_provenance(), buffer.len_bytes());
        let mut piece = Piece::View { _view: view.unbind(), start, len };
        if len == 0 {
            return Ok(());
        } else if may_change {
            piece = Piece::Copy(copy_of(piece.bytes())?);
        }
        self.large.push((self.small.len(), piece));
        Ok(())
    }

    pub fn hold(&mut self, annex: &Arc<Annex>) {
        self.annexes.push(annex.clone());
    }

    /// Forgets all but the first `len` bytes, which must be small ones.
    pub fn truncate(&mut self, len: usize) {
        self.small.truncate(len);
        self.large.clear();
    }

    #[inline]
    pub fn finish(self) -> tymeac_core::Result<Payload> {
        match self.large.is_empty() && self.annexes.is_empty() && self.small.len() <= LARGE {
            true => Payload::copy_as(&self.small, true),
            false => Ok(Payload::foreign(self)),
        }
    }
}

pub fn copy_of(bytes: &[u8]) -> PyResult<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).map_err(|why| PyMemoryError::new_err(why.to_string()))?;
    prefer_huge_pages(copy.spare_capacity_mut());
    copy.extend_from_slice(bytes);
    Ok(copy)
}

impl Foreign for Pieces {
    fn bytes(&self) -> &[u8] {
        if self.large.is_empty() { &self.small } else { &[] }
    }

    fn is_encoded(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.small.len() + self.large.iter().map(|(_, piece)| piece.bytes().len()).sum::<usize>()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        let mut written = 0;
        for (offset, piece) in &self.large {
            write(&self.small[written..*offset]);
            write(piece.bytes());
            written = *offset;
        }
        write(&self.small[written..]);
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
