//! Many callers against many workers, with priorities, cancels, clocks, crashes and changing
//! options mixed in. No request may be lost, run twice or get another's output.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::Duration;
use std::{ptr, slice, thread};

use tymeac_core::*;

const CALLERS: usize = 8;
const EACH: usize = 25_000;
const PATIENCE: Duration = Duration::from_secs(60);

/// Counts the runs of each request in memory that worker processes share, and echoes its input.
#[derive(Clone, Copy)]
struct Echo {
    runs: &'static [AtomicU8],
    crashes: bool,
}

impl Echo {
    fn new(crashes: bool) -> Self {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
        // SAFETY: a new mapping of this length, which is never unmapped; zero is a valid atomic.
        let runs = unsafe {
            let start = libc::mmap(ptr::null_mut(), CALLERS * EACH, access, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            slice::from_raw_parts(start.cast(), CALLERS * EACH)
        };
        Self { runs, crashes }
    }

    fn crashes_on(&self, number: usize) -> bool {
        self.crashes && number % 1000 == 7
    }
}

impl Binding for Echo {
    fn announce(&self, event: &tymeac_core::Event) {
        assert_eq!(event.error.as_ref().map(Error::status), Some(Status::WorkerCrash));
    }
}

impl Handler for Echo {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(*self)
    }

    fn open(&self, _: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(*self))
    }
}

impl Session for Echo {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        let number = usize::from_ne_bytes(job.input()[..8].try_into().unwrap());
        self.runs[number].fetch_add(1, SeqCst);
        if self.crashes_on(number) {
            // SAFETY: it has no preconditions.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        if number.is_multiple_of(2500) {
            thread::sleep(Duration::from_millis(3));
        }
        *outcome = Payload::copy_of(job.input());
    }

    fn close(self: Box<Self>) {}
}

/// Mostly tiny, and now and then past each limit of the channel.
fn input(number: usize) -> Vec<u8> {
    let words = [(997, 5000), (101, 100), (11, 10), (1, 1)];
    let (_, words) = words.iter().find(|(every, _)| number.is_multiple_of(*every)).unwrap();
    number.to_ne_bytes().repeat(*words)
}

/// How often a request must have run.
#[derive(Clone, Copy, Debug)]
enum Runs {
    Never,
    Once,
    AtMostOnce,
}

fn judge(echo: Echo, number: usize, request: &Request, was_forced: bool) -> Runs {
    let outcome =
        request.wait(Time::now() + PATIENCE, &Uninterrupted).unwrap().expect("a request was lost");
    match outcome.as_ref().map_err(Error::status) {
        Ok(output) => {
            assert!(output.bytes() == input(number) && !echo.crashes_on(number), "{number}");
            Runs::Once
        }
        Err(Status::WorkerCrash) if echo.crashes_on(number) => Runs::Once,
        Err(Status::Cancelled) if !was_forced => Runs::Never,
        Err(Status::Cancelled | Status::RequestTimeout) => Runs::AtMostOnce,
        Err(_) => panic!("request {number} ended with {outcome:?}"),
    }
}

fn caller(which: usize, echo: Echo, scheduler: &Scheduler) -> Vec<Runs> {
    let function = scheduler.lookup("echo").unwrap();
    let mut random = fastrand::Rng::with_seed(which as u64);
    let (mut verdicts, mut pending) = (vec![Runs::Once; EACH], Vec::new());
    let first = which * EACH;
    for number in first..first + EACH {
        let priority = (random.u8(..20) == 0).then(|| random.usize(1..=3));
        let mut call = CallOptions { priority, ..CallOptions::default() };
        let payload = |_| Ok(Payload::from(input(number)));
        if random.bool() {
            function.post(payload, &call, &Uninterrupted).unwrap();
            continue;
        }
        call.timeout =
            (random.u8(..50) == 0).then(|| Some(Duration::from_micros(random.u64(..500))));
        let request = match function.submit(payload, &call, &Uninterrupted) {
            Err(refusal) if refusal.status() == Status::RequestTimeout => {
                verdicts[number - first] = Runs::Never;
                continue;
            }
            accepted => accepted.unwrap(),
        };
        pending.push((number, request, false));
        match random.u16(..2000) {
            0 => {
                let workers = random.usize(1..=6).to_string();
                scheduler.set(Some("echo"), &[("max_workers", &workers)]).unwrap();
            }
            roll @ 1..200 => {
                let (_, request, was_forced) = random.choice(&mut pending).unwrap();
                *was_forced |= roll < 10;
                request.cancel(roll < 10).unwrap();
            }
            200..240 => {
                for (number, request, was_forced) in pending.drain(..) {
                    verdicts[number - first] = judge(echo, number, &request, was_forced);
                }
            }
            _ => {}
        }
    }
    for (number, request, was_forced) in pending {
        verdicts[number - first] = judge(echo, number, &request, was_forced);
    }
    verdicts
}

fn nothing_is_lost_or_run_twice(in_processes: bool, options: &[(&str, &str)]) {
    let echo = Echo::new(in_processes);
    let isolation = match in_processes {
        true => Isolation::Process(Launcher::Fork(Arc::new(echo))),
        false => Isolation::Thread(Arc::new(echo)),
    };
    let scheduler = &Scheduler::new(None, None, echo).unwrap();
    let usual = [("max_workers", "4"), ("wait_lists", "3"), ("when_full", "wait")];
    scheduler.add_queue("echo", isolation, &[&usual, options].concat()).unwrap();
    scheduler.start().unwrap();

    let verdicts: Vec<Runs> = thread::scope(|scope| {
        let spawn = |which| scope.spawn(move || caller(which, echo, scheduler));
        let callers: Vec<_> = (0..CALLERS).map(spawn).collect();
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    });
    assert_eq!(scheduler.shutdown(Some(PATIENCE), &Uninterrupted).unwrap(), Shutdown::Complete);

    for (number, verdict) in verdicts.iter().enumerate() {
        let runs = echo.runs[number].load(SeqCst);
        let is_right = matches!(
            (verdict, runs),
            (Runs::Never, 0) | (Runs::Once, 1) | (Runs::AtMostOnce, 0 | 1)
        );
        assert!(is_right, "request {number} ran {runs} times, not {verdict:?}");
    }
    let stats = scheduler.stats().unwrap();
    let queue = &stats.queues["echo"];
    assert_eq!((stats.in_flight, &queue.waiting[..]), (0, &[0, 0, 0][..]));
    assert_eq!(queue.completed + queue.failed + queue.rejected, (CALLERS * EACH) as u64);
}

fn main() {
    let variations: [&[(&str, &str)]; 4] = [
        &[],
        &[("capacity", "8")],
        &[("run_timeout", "30s"), ("idle_timeout", "100us")],
        &[("recycle_after", "500")],
    ];
    for in_processes in [false, true] {
        for options in variations {
            println!("nothing is lost or run twice: processes {in_processes}, {options:?}");
            nothing_is_lost_or_run_twice(in_processes, options);
        }
    }
    println!("stress: {} passed, 0 failed", 2 * variations.len());
}
