//! The input or output of a job.

use std::any::Any;
use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::{fmt, mem};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Companion;
use super::budget::Charged;
use super::compact::Compact;
use crate::error::{Error, Result};
use crate::os;
use crate::services::Services;

/// The most bytes kept without an allocation. With this, a wait list's entry is a cache line.
const INLINE: usize = 32;
/// In an inline payload's length, which is stored with the variant in one write.
const ENCODED: u32 = 1 << 31;

/// Begins an [encoded](Payload::is_encoded) payload whose rest is JSON, which a remote queue can send.
pub const JSON: u8 = 0x83;

/// A binding's own value: an object for a thread, or bytes in pieces for a process.
pub trait Foreign: Any + Send + Sync {
    /// Its bytes, if it has them in one piece.
    fn bytes(&self) -> &[u8] {
        &[]
    }

    /// Whether it holds objects that only a thread of the binding's can free.
    fn has_objects(&self) -> bool {
        false
    }

    /// That of an input whose outcome may be objects.
    fn companion(&self) -> Option<Arc<dyn Companion>> {
        None
    }

    /// As [`Payload::is_encoded`].
    fn is_encoded(&self) -> bool {
        false
    }

    /// Its size in bytes, or 0 for an object, which stays in the host.
    fn size(&self) -> usize {
        self.bytes().len()
    }

    /// Hands `write` its bytes in order: `size` of them in all.
    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        write(self.bytes());
    }
}

/// Bytes on the heap, and whether they are encoded.
impl Foreign for (Vec<u8>, bool) {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn is_encoded(&self) -> bool {
        self.1
    }
}

pub struct Payload(Contents);

/// Aligned, or each move of a payload would stall on the stores of the move before it.
#[derive(Clone)]
#[repr(align(8))]
struct Words([[u8; 8]; INLINE / 8]);

/// Only [`Payload::take_heap`] writes to it.
struct Heap(UnsafeCell<Vec<u8>>);

// SAFETY: that function's caller vouches that nobody else is reading.
unsafe impl Sync for Heap {}

impl From<Vec<u8>> for Heap {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

#[repr(u32)]
enum Contents {
    Inline {
        len: u32,
        bytes: Words,
    },
    /// Of `marks`, only `ENCODED` is used.
    Heap {
        marks: u32,
        bytes: Heap,
    },
    Compact(Compact),
    Foreign(Box<dyn Foreign>),
    /// Only where it is needed: letting go of it stalls on the cache line of its count.
    Shared(Arc<dyn Foreign>),
}

impl Payload {
    #[inline(always)]
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Self::copy_as(bytes, false)
    }

    #[inline(always)]
    pub fn copy_as(bytes: &[u8], is_encoded: bool) -> Result<Self> {
        // SAFETY: a slice is valid for reads of its length.
        unsafe { Self::copy_from(bytes.as_ptr(), bytes.len(), is_encoded) }
    }

    /// Like [`Self::copy_as`], for memory that another process may be writing to.
    ///
    /// # Safety
    /// `source` must be valid for reads of `len` bytes.
    #[inline(always)]
    pub(crate) unsafe fn copy_from(
        source: *const u8,
        len: usize,
        is_encoded: bool,
    ) -> Result<Self> {
        let marks = u32::from(is_encoded) * ENCODED;
        if len <= INLINE {
            // Word by word, which lets the payload stay in registers on its way.
            let bytes = std::array::from_fn(|word| {
                let start = source.wrapping_add(8 * word);
                // SAFETY: the caller's promise; neither arm reads past `len`.
                unsafe {
                    match len.saturating_sub(8 * word) {
                        8.. => start.cast::<[u8; 8]>().read(),
                        rest => (0..rest)
                            .rfold(0, |word, at| word << 8 | u64::from(*start.add(at)))
                            .to_le_bytes(),
                    }
                }
            });
            return Ok(Self(Contents::Inline { len: len as u32 | marks, bytes: Words(bytes) }));
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { Self::copy_to_heap(source, len) }?.into();
        Ok(Self(Contents::Heap { marks, bytes }))
    }

    /// # Safety
    /// As for [`Self::copy_from`].
    unsafe fn copy_to_heap(source: *const u8, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(len)
            .map_err(|why| Error::exhausted("memory for a payload", why))?;
        os::prefer_huge_pages(bytes.spare_capacity_mut());
        // SAFETY: the caller's promise; there is room for `len` bytes, and the copy fills it.
        unsafe {
            source.copy_to_nonoverlapping(bytes.as_mut_ptr(), len);
            bytes.set_len(len);
        }
        Ok(bytes)
    }

    #[inline(always)]
    pub fn foreign(value: impl Foreign) -> Self {
        Self(
            Compact::new(value)
                .map_or_else(|it| Contents::Foreign(Box::new(it)), Contents::Compact),
        )
    }

    pub(super) fn shared(value: impl Foreign) -> Self {
        Self(Contents::Shared(Arc::new(value)))
    }

    /// Undoes [`Self::shared`], if it has a `T` and no clone.
    pub(super) fn into_sole<T: Foreign>(self) -> Result<T, Self> {
        match self.0 {
            Contents::Shared(value) if (&*value as &dyn Any).is::<T>() => {
                let value = (value as Arc<dyn Any + Send + Sync>).downcast().expect("it is a T");
                Arc::try_unwrap(value).map_err(|shared: Arc<T>| Self(Contents::Shared(shared)))
            }
            other => Err(Self(other)),
        }
    }

    /// Whether it is a binding's own values, which mean nothing to other code, and not plain bytes.
    #[inline]
    pub fn is_encoded(&self) -> bool {
        match &self.0 {
            Contents::Inline { len: marks, .. } | Contents::Heap { marks, .. } => {
                marks & ENCODED != 0
            }
            _ => self.as_foreign().is_some_and(Foreign::is_encoded),
        }
    }

    /// The same payload, in a form whose clones copy no more than a few words.
    pub(crate) fn into_shared(self) -> Self {
        match self.0 {
            Contents::Heap { marks, bytes } => Self::shared((bytes.0.into_inner(), marks != 0)),
            _ => self.with_objects_shared(),
        }
    }

    /// The same payload, in a form whose clones have its objects too.
    #[inline(always)]
    pub(crate) fn with_objects_shared(self) -> Self {
        match self.0 {
            Contents::Compact(value) => Self(Contents::Shared(value.share())),
            Contents::Foreign(value) => Self(Contents::Shared(value.into())),
            _ => self,
        }
    }

    #[inline]
    fn as_foreign(&self) -> Option<&dyn Foreign> {
        match &self.0 {
            Contents::Compact(value) => Some(value.get()),
            Contents::Foreign(value) => Some(&**value),
            Contents::Shared(value) => Some(&**value),
            Contents::Inline { .. } | Contents::Heap { .. } => None,
        }
    }

    /// Empty for a foreign value that is an object, or in pieces.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Contents::Inline { len, bytes } => &bytes.0.as_flattened()[..(len & !ENCODED) as usize],
            // SAFETY: see `Heap`.
            Contents::Heap { bytes, .. } => unsafe { &*bytes.0.get() },
            _ => self.as_foreign().map_or(&[], Foreign::bytes),
        }
    }

    /// Whether it has an allocation of its own, with nothing but its bytes.
    #[inline]
    pub fn is_on_heap(&self) -> bool {
        matches!(self.0, Contents::Heap { .. })
    }

    /// Moves out the bytes of one that [is on the heap](Self::is_on_heap), so that an outcome's only
    /// reader need neither copy them nor keep them as long as the request.
    ///
    /// # Safety
    /// Nobody else may be reading its bytes or its size, or have them borrowed.
    pub unsafe fn take_heap(&self) -> Vec<u8> {
        match &self.0 {
            // SAFETY: the caller's promise.
            Contents::Heap { bytes, .. } => mem::take(unsafe { &mut *bytes.0.get() }),
            _ => Vec::new(),
        }
    }

    /// Drops it, on the callback pool if this thread could not free its objects.
    pub(crate) fn dispose(self, services: &Services) {
        if self.has_objects() && Services::own_this_thread() {
            services.callbacks.run(Box::new(|| drop(self)));
        }
    }

    pub(crate) fn companion(&self) -> Option<Arc<dyn Companion>> {
        self.as_foreign()?.companion()
    }

    pub(super) fn has_objects(&self) -> bool {
        self.as_foreign().is_some_and(Foreign::has_objects)
    }

    /// All that [`Self::write_to`] would write.
    pub fn gather(&self) -> Cow<'_, [u8]> {
        if self.bytes().len() == self.size() {
            return self.bytes().into();
        }
        let mut bytes = Vec::with_capacity(self.size());
        os::prefer_huge_pages(bytes.spare_capacity_mut());
        self.write_to(|piece| bytes.extend_from_slice(piece));
        bytes.into()
    }

    #[inline]
    pub fn downcast<T: Foreign>(&self) -> Option<&T> {
        let value = self.as_foreign()? as &dyn Any;
        value.downcast_ref().or_else(|| {
            (value.downcast_ref::<Charged>()?.payload.as_foreign()? as &dyn Any).downcast_ref()
        })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.as_foreign().map_or_else(|| self.bytes().len(), Foreign::size)
    }

    #[inline]
    pub fn write_to(&self, mut write: impl FnMut(&[u8])) {
        match self.as_foreign() {
            Some(value) => value.write_to(&mut write),
            None => write(self.bytes()),
        }
    }
}

/// Of a foreign value that has not been shared, a clone has only the bytes.
impl Clone for Payload {
    fn clone(&self) -> Self {
        match &self.0 {
            Contents::Inline { len, bytes } => {
                Self(Contents::Inline { len: *len, bytes: bytes.clone() })
            }
            Contents::Shared(value) => Self(Contents::Shared(value.clone())),
            Contents::Heap { .. } | Contents::Compact(_) | Contents::Foreign(_) => {
                let marks = u32::from(self.is_encoded()) * ENCODED;
                Self(Contents::Heap { marks, bytes: self.gather().into_owned().into() })
            }
        }
    }
}

impl Default for Payload {
    #[inline]
    fn default() -> Self {
        Self(Contents::Inline { len: 0, bytes: Words(Default::default()) })
    }
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Contents::Heap { marks: 0, bytes: bytes.into() })
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.is_encoded(), serde_bytes::Bytes::new(&self.gather())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (is_encoded, bytes) = Deserialize::deserialize(deserializer)?;
        Self::copy_as(bytes, is_encoded).map_err(de::Error::custom)
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Payload({} bytes)", self.size())
    }
}
