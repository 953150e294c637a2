//! rayon and tokio behind the harness's `struct pool`.

use std::ffi::c_uint;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

// SAFETY: these match `pool.h`, and any thread may call them with any value.
unsafe extern "C" {
    safe fn handle_post(value: u64);
    safe fn handle_call(value: u64) -> u64;
}

/// `struct pool` of `pool.h`, with its `self` typed.
#[repr(C)]
struct Pool<T> {
    start: extern "C" fn(c_uint) -> Box<T>,
    post: extern "C" fn(&T, u64),
    call: extern "C" fn(&T, u64) -> u64,
    stop: extern "C" fn(Box<T>),
}

extern "C" fn stop<T>(pool: Box<T>) {
    drop(pool);
}

#[unsafe(export_name = "pool_rayon")]
static RAYON: Pool<ThreadPool> =
    Pool { start: rayon_start, post: rayon_post, call: rayon_call, stop };

extern "C" fn rayon_start(workers: c_uint) -> Box<ThreadPool> {
    let pool = ThreadPoolBuilder::new().num_threads(workers as usize).build();
    Box::new(pool.expect("rayon could not start"))
}

extern "C" fn rayon_post(pool: &ThreadPool, value: u64) {
    pool.spawn(move || handle_post(value));
}

extern "C" fn rayon_call(pool: &ThreadPool, value: u64) -> u64 {
    pool.install(|| handle_call(value))
}

#[unsafe(export_name = "pool_tokio")]
static TOKIO: Pool<Runtime> = Pool { start: tokio_start, post: tokio_post, call: tokio_call, stop };

extern "C" fn tokio_start(workers: c_uint) -> Box<Runtime> {
    let runtime = Builder::new_multi_thread().worker_threads(workers as usize).build();
    Box::new(runtime.expect("tokio could not start"))
}

extern "C" fn tokio_post(runtime: &Runtime, value: u64) {
    runtime.spawn(async move { handle_post(value) });
}

extern "C" fn tokio_call(runtime: &Runtime, value: u64) -> u64 {
    let task = runtime.spawn(async move { handle_call(value) });
    runtime.block_on(task).expect("the task did not finish")
}
