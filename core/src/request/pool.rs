//! Spare memory for records, so that a request costs no allocation.
//!
//! Each thread keeps its own spares. One that frees more than it makes, as a worker does with
//! posts, passes them on in batches.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use super::record::Record;

type Spare = Box<MaybeUninit<Record>>;

const BATCH: usize = 64;

const MAX_SURPLUS: usize = 64;

/// Only ever tried, never waited for: in a forked copy of the host it may stay locked.
static SURPLUS: Mutex<Vec<Vec<Spare>>> = Mutex::new(Vec::new());

thread_local! {
    static SPARES: RefCell<Vec<Spare>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub fn take() -> Spare {
    let reuse = |spares: &RefCell<Vec<Spare>>| {
        let mut spares = spares.borrow_mut();
        spares.pop().or_else(|| {
            *spares = SURPLUS.try_lock().ok()?.pop()?;
            spares.pop()
        })
    };
    SPARES.try_with(reuse).ok().flatten().unwrap_or_else(Box::new_uninit)
}

/// Frees the memory if the pool is full, or the thread is ending.
#[inline]
pub fn give(spare: Spare) {
    let _ = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        spares.push(spare);
        if spares.len() == 2 * BATCH {
            let batch = spares.split_off(BATCH);
            if let Some(mut surplus) = SURPLUS.try_lock().ok().filter(|it| it.len() < MAX_SURPLUS) {
                surplus.push(batch);
            }
        }
    });
}
