//! Keeping a binding's finalizers, which are user code, from running under the core's locks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Deref;

const ANY_PUT_OFF: usize = 1;
const SECTION: usize = 2;

thread_local! {
    /// A `SECTION` for each that this thread is in, and the flag `ANY_PUT_OFF`.
    static STATE: Cell<usize> = const { Cell::new(0) };
    static PUT_OFF: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `action`, which takes a lock that a finalizer might need, or that others wait for while
/// they hold an interpreter.
#[inline(always)]
pub fn without_finalizers<R>(action: impl FnOnce() -> R) -> R {
    STATE.with(|state| {
        state.set(state.get() + SECTION);
        let result = action();
        state.set(state.get() - SECTION);
        if state.get() == ANY_PUT_OFF {
            state.set(0);
            let _ = PUT_OFF.try_with(RefCell::take);
        }
        result
    })
}

/// A value with a finalizer. Dropped inside [`without_finalizers`], it lives until that returns.
pub struct Finalized<T: 'static>(ManuallyDrop<T>);

impl<T> From<T> for Finalized<T> {
    #[inline]
    fn from(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Finalized<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Finalized<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.0) };
        if STATE.get() >= SECTION {
            STATE.set(STATE.get() | ANY_PUT_OFF);
            let _ = PUT_OFF.try_with(|put_off| put_off.borrow_mut().push(Box::new(value)));
        }
    }
}
