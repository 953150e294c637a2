//! Keeping a binding's finalizers, which are user code, from running under the core's locks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Deref;

thread_local! {
    /// Twice the number of sections that this thread is in, plus one if anything is put off.
    static STATE: Cell<usize> = const { Cell::new(0) };
    static PUT_OFF: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `action`, which takes a lock that a finalizer might need, or that others wait for while
/// they hold an interpreter.
#[inline(always)]
pub fn without_finalizers<R>(action: impl FnOnce() -> R) -> R {
    STATE.with(|state| {
        state.set(state.get() + 2);
        let result = action();
        state.set(state.get() - 2);
        if state.get() == 1 {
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
        if STATE.get() > 1 {
            STATE.set(STATE.get() | 1);
            let _ = PUT_OFF.try_with(|put_off| put_off.borrow_mut().push(Box::new(value)));
        }
    }
}
