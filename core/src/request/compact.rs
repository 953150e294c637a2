//! A foreign value of a few words, kept without an allocation. One that two threads pass between
//! them would otherwise cost each of them a cache miss, and a trip to the allocator.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use super::Foreign;

type Words = [MaybeUninit<usize>; 3];

/// `words` always hold a value of the type that `kind` was made for.
pub struct Compact {
    kind: &'static Kind,
    /// A cell, since the value may have one.
    words: UnsafeCell<Words>,
}

// SAFETY: the words are only ever used as the value, and a `Foreign` is `Sync`.
unsafe impl Sync for Compact {}

struct Kind {
    cast: fn(*mut Words) -> *mut dyn Foreign,
    /// Moves the value out.
    share: unsafe fn(*mut Words) -> Arc<dyn Foreign>,
}

impl Compact {
    /// Hands the value back if it does not fit.
    #[inline(always)]
    pub fn new<T: Foreign>(value: T) -> Result<Self, T> {
        if size_of::<T>() > size_of::<Words>() || align_of::<T>() > align_of::<Words>() {
            return Err(value);
        }
        let kind = &const {
            Kind {
                cast: |words| words.cast::<T>(),
                // SAFETY: its caller gives up words that hold a `T`.
                share: |words| Arc::new(unsafe { words.cast::<T>().read() }),
            }
        };
        let words = UnsafeCell::new([MaybeUninit::uninit(); 3]);
        // SAFETY: it fits, and is aligned.
        unsafe { words.get().cast::<T>().write(value) };
        Ok(Self { kind, words })
    }

    #[inline]
    pub fn get(&self) -> &dyn Foreign {
        // SAFETY: see the type.
        unsafe { &*(self.kind.cast)(self.words.get()) }
    }

    pub fn share(self) -> Arc<dyn Foreign> {
        let this = ManuallyDrop::new(self);
        // SAFETY: see the type. The value is not dropped here too.
        unsafe { (this.kind.share)(this.words.get()) }
    }
}

impl Drop for Compact {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: see the type. The words are not used again.
        unsafe { (self.kind.cast)(self.words.get()).drop_in_place() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Counted<const N: usize>(#[expect(dead_code)] Arc<()>, [u8; N]);

    impl<const N: usize> Foreign for Counted<N> {
        fn bytes(&self) -> &[u8] {
            &self.1
        }
    }

    #[test]
    fn a_value_that_fits_is_dropped_once_whether_it_is_shared_or_not() {
        let count = Arc::new(());
        let new = || Compact::new(Counted(count.clone(), [7; 16])).ok().expect("it fits");
        let (kept, shared) = (new(), new().share());
        assert_eq!([kept.get().bytes(), shared.bytes()], [[7; 16]; 2]);
        assert!(Compact::new(Counted(count.clone(), [7; 17])).is_err());
        assert_eq!(Arc::strong_count(&count), 3);
        drop((kept, shared));
        assert_eq!(Arc::strong_count(&count), 1);
    }
}
