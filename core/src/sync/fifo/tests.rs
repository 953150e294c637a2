//! Tests of the queue, and its loom models.

use super::Fifo;

#[cfg(not(loom))]
#[test]
fn it_agrees_with_a_deque_and_drops_what_is_left() {
    let (mut random, alive) = (fastrand::Rng::with_seed(1), std::sync::Arc::new(()));
    let (fifo, mut deque) = (Fifo::default(), std::collections::VecDeque::new());
    for round in 0..2000 {
        for item in 0..random.u32(..200) {
            fifo.push(((round, item), alive.clone()));
            deque.push_back((round, item));
        }
        for _ in 0..random.u32(..if round < 1900 { 220 } else { 100 }) {
            assert_eq!(fifo.is_empty(), deque.is_empty());
            assert!(fifo.span() >= deque.len() as u64);
            assert_eq!(fifo.pop().map(|(item, _)| item), deque.pop_front());
        }
    }
    assert!(!fifo.is_empty());
    drop(fifo);
    assert_eq!(std::sync::Arc::strong_count(&alive), 1);
}

/// Under loom a segment has two slots, so these cross from one to the next and reuse a spare.
#[cfg(loom)]
mod model {
    use std::sync::Arc;

    use super::Fifo;

    type Side = fn(&Fifo<u32>) -> Vec<u32>;

    /// Runs two threads on a queue that holds `first`. Each must take its items in order, and
    /// between them and what is left every item of `all` must turn up once.
    fn check(first: &'static [u32], [one, other]: [Side; 2], all: &'static [u32]) {
        // loom finds different interleavings depending on which side it starts with.
        check_in_order(first, [one, other], all);
        check_in_order(first, [other, one], all);
    }

    fn check_in_order(first: &'static [u32], sides: [Side; 2], all: &'static [u32]) {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(3);
        checker.check(move || {
            let fifo = Arc::new(Fifo::default());
            first.iter().for_each(|item| fifo.push(*item));
            let shared = fifo.clone();
            let other = loom::thread::spawn(move || sides[0](&shared));
            let taken = [sides[1](&fifo), other.join().unwrap()];
            assert!(taken.iter().all(|items| items.is_sorted()));
            let mut seen = [taken.concat(), take(&fifo, all.len())].concat();
            seen.sort();
            assert_eq!(seen, all);
        });
    }

    fn take(fifo: &Fifo<u32>, tries: usize) -> Vec<u32> {
        (0..tries).filter_map(|_| fifo.pop()).collect()
    }

    fn put(fifo: &Fifo<u32>, items: &[u32]) -> Vec<u32> {
        items.iter().for_each(|item| fifo.push(*item));
        Vec::new()
    }

    #[test]
    fn two_pushers_lose_nothing() {
        check(&[1], [|it| put(it, &[2, 3]), |it| put(it, &[4, 5])], &[1, 2, 3, 4, 5]);
    }

    #[test]
    fn two_takers_share_nothing() {
        check(&[1, 2, 3, 4, 5], [|it| take(it, 2), |it| take(it, 3)], &[1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_pusher_reuses_a_segment_only_after_its_taker() {
        check(&[1], [|it| put(it, &[2, 3, 4, 5]), |it| take(it, 3)], &[1, 2, 3, 4, 5]);
    }
}
