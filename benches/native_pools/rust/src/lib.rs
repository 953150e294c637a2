//! rayon and tokio behind the harness's `struct pool`.

use std::ffi::c_uint;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

// As in `pool.h`.
const PARTS: usize = 3;
const BATCH: usize = 1000;
const SHAPE_NESTED: c_uint = 2;

type Job = Box<oneshot::Sender<u64>>;

// SAFETY: these match `pool.h`, and any thread may call them with any value. `handle_deferred`
// gives its job to `finish` once, on another thread, and a `Job` is `Send`.
unsafe extern "C" {
    safe fn handle_post(value: u64);
    safe fn handle_call(value: u64) -> u64;
    #[expect(improper_ctypes, reason = "to C, a job is an opaque pointer")]
    safe fn handle_deferred(value: u64, finish: extern "C" fn(Job, u64), job: Job);
}

/// `struct pool` of `pool.h`, with its `self` typed.
#[repr(C)]
struct Pool<T> {
    start: extern "C" fn(c_uint, c_uint) -> Box<Workers<T>>,
    post: extern "C" fn(&Workers<T>, u64),
    call: extern "C" fn(&Workers<T>, u64) -> u64,
    call_parts: extern "C" fn(&Workers<T>, u64, &mut [u64; PARTS]),
    call_nested: extern "C" fn(&Workers<T>, u64) -> u64,
    call_deferred: Option<extern "C" fn(&Workers<T>, &mut [u64; BATCH])>,
    stop: extern "C" fn(Box<Workers<T>>),
    submit_and_cancel: Option<extern "C" fn(&Workers<T>)>,
    echo: Option<extern "C" fn()>,
    start_queues: Option<extern "C" fn()>,
}

struct Workers<T> {
    pool: T,
    inner: Option<T>,
}

impl<T> Workers<T> {
    fn start(shape: c_uint, build: impl Fn() -> T) -> Box<Self> {
        Box::new(Self { pool: build(), inner: (shape == SHAPE_NESTED).then(build) })
    }

    fn inner(&self) -> &T {
        self.inner.as_ref().expect("the pool was not started for nested calls")
    }
}

extern "C" fn stop<T>(workers: Box<Workers<T>>) {
    drop(workers);
}

#[unsafe(export_name = "pool_rayon")]
static RAYON: Pool<ThreadPool> = Pool {
    start: rayon_start,
    post: rayon_post,
    call: rayon_call,
    call_parts: rayon_call_parts,
    call_nested: rayon_call_nested,
    call_deferred: None,
    stop,
    submit_and_cancel: None,
    echo: None,
    start_queues: None,
};

type Rayon = Workers<ThreadPool>;

extern "C" fn rayon_start(workers: c_uint, shape: c_uint) -> Box<Rayon> {
    Workers::start(shape, || {
        let pool = ThreadPoolBuilder::new().num_threads(workers as usize).build();
        pool.expect("rayon could not start")
    })
}

extern "C" fn rayon_post(workers: &Rayon, value: u64) {
    workers.pool.spawn(move || handle_post(value));
}

extern "C" fn rayon_call(workers: &Rayon, value: u64) -> u64 {
    workers.pool.install(|| handle_call(value))
}

extern "C" fn rayon_call_parts(workers: &Rayon, value: u64, replies: &mut [u64; PARTS]) {
    let part = || handle_call(value);
    let (first, (second, third)) = workers.pool.join(part, || rayon::join(part, part));
    *replies = [first, second, third];
}

extern "C" fn rayon_call_nested(workers: &Rayon, value: u64) -> u64 {
    workers.pool.install(|| {
        handle_post(value);
        workers.inner().install(|| handle_call(value))
    })
}

#[unsafe(export_name = "pool_tokio")]
static TOKIO: Pool<Runtime> = Pool {
    start: tokio_start,
    post: tokio_post,
    call: tokio_call,
    call_parts: tokio_call_parts,
    call_nested: tokio_call_nested,
    call_deferred: Some(tokio_call_deferred),
    stop,
    submit_and_cancel: Some(tokio_submit_and_cancel),
    echo: None,
    start_queues: None,
};

type Tokio = Workers<Runtime>;

const UNFINISHED: &str = "the task did not finish";

extern "C" fn tokio_start(workers: c_uint, shape: c_uint) -> Box<Tokio> {
    Workers::start(shape, || {
        let runtime = Builder::new_multi_thread().worker_threads(workers as usize).build();
        runtime.expect("tokio could not start")
    })
}

extern "C" fn tokio_post(workers: &Tokio, value: u64) {
    workers.pool.spawn(async move { handle_post(value) });
}

extern "C" fn tokio_call(workers: &Tokio, value: u64) -> u64 {
    let task = workers.pool.spawn(async move { handle_call(value) });
    workers.pool.block_on(task).expect(UNFINISHED)
}

extern "C" fn tokio_call_parts(workers: &Tokio, value: u64, replies: &mut [u64; PARTS]) {
    let tasks = [value; PARTS].map(|value| workers.pool.spawn(async move { handle_call(value) }));
    workers.pool.block_on(async {
        for (reply, task) in replies.iter_mut().zip(tasks) {
            *reply = task.await.expect(UNFINISHED);
        }
    });
}

extern "C" fn tokio_call_nested(workers: &Tokio, value: u64) -> u64 {
    let inner = workers.inner().handle().clone();
    let task = workers.pool.spawn(async move {
        handle_post(value);
        inner.spawn(async move { handle_call(value) }).await.expect(UNFINISHED)
    });
    workers.pool.block_on(task).expect(UNFINISHED)
}

extern "C" fn tokio_call_deferred(workers: &Tokio, values: &mut [u64; BATCH]) {
    extern "C" fn finish(job: Job, reply: u64) {
        job.send(reply).expect("the caller has gone");
    }

    let replies = values.map(|value| {
        let (sender, reply) = oneshot::channel();
        workers.pool.spawn(async move { handle_deferred(value, finish, Box::new(sender)) });
        reply
    });
    workers.pool.block_on(async {
        for (value, reply) in values.iter_mut().zip(replies) {
            *value = reply.await.expect(UNFINISHED);
        }
    });
}

extern "C" fn tokio_submit_and_cancel(workers: &Tokio) {
    for task in [0; BATCH].map(|value| workers.pool.spawn(async move { handle_call(value) })) {
        task.abort();
    }
}
