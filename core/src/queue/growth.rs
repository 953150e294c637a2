//! The four thresholds: whether a new part calls for another worker.

use crate::options::QueueOptions;

/// A part that has just entered a wait list.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// From 0.
    pub list: usize,
    pub has_overflowed: bool,
}

pub struct Load {
    /// The parts in each list that are ready to start, the new one included.
    pub waiting: Vec<u64>,
    /// Workers that are idle or starting. Each is about to take the first part that is left.
    pub takers: usize,
    pub busy: usize,
}

pub fn calls_for_worker(options: &QueueOptions, load: Load, arrival: Arrival) -> bool {
    let Load { waiting: mut unclaimed, takers, busy } = load;
    let mut takers = takers as u64;
    for parts in &mut unclaimed {
        let taken = takers.min(*parts);
        (*parts, takers) = (*parts - taken, takers - taken);
    }
    let weighted = |list: usize| unclaimed[list] as f64 + options.weight / (list + 1) as f64;
    let in_use = || (0..=arrival.list).filter(|list| unclaimed[*list] > 0);
    let average = in_use().map(weighted).sum::<f64>() / busy.min(in_use().count()).max(1) as f64;
    let overall: u64 = unclaimed.iter().sum();
    overall > 0
        && (arrival.has_overflowed
            || options.overall_threshold.is_some_and(|limit| overall > limit as u64)
            || options.list_threshold.is_some_and(|limit| unclaimed[arrival.list] > limit as u64)
            || options.weighted_threshold.is_some_and(|limit| weighted(arrival.list) > limit)
            || options.average_threshold.is_some_and(|limit| average > limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(changes: &[(&str, &str)]) -> QueueOptions {
        let mut options = QueueOptions::default();
        changes.iter().for_each(|(option, value)| assert!(options.set(option, value).unwrap()));
        options
    }

    fn calls(
        options: &QueueOptions,
        waiting: [u64; 3],
        p: usize,
        takers: usize,
        busy: usize,
    ) -> bool {
        let arrival = Arrival { list: p - 1, has_overflowed: false };
        calls_for_worker(options, Load { waiting: waiting.into(), takers, busy }, arrival)
    }

    /// Which part of list `p` is the first to start a worker, beside `others` in the last list.
    fn first_to_call(options: &QueueOptions, p: usize, others: u64, takers: usize) -> u64 {
        let calls_with = |parts: &u64| {
            let mut waiting = [0, 0, others];
            waiting[p - 1] += parts;
            calls(options, waiting, p, takers, 1)
        };
        (1..100).find(calls_with).unwrap()
    }

    #[test]
    fn the_overall_threshold_counts_every_list() {
        let options = options(&[("overall_threshold", "15")]);
        assert_eq!(first_to_call(&options, 1, 0, 0), 16);
        assert_eq!(first_to_call(&options, 1, 10, 0), 6);
    }

    #[test]
    fn the_list_threshold_counts_one_list() {
        assert_eq!(first_to_call(&options(&[("list_threshold", "6")]), 2, 50, 0), 7);
    }

    #[test]
    fn the_weight_counts_for_more_in_the_first_lists() {
        let options = options(&[("weighted_threshold", "6"), ("weight", "3")]);
        assert_eq!([1, 2, 3].map(|p| first_to_call(&options, p, 0, 0)), [4, 5, 6]);
    }

    #[test]
    fn the_average_is_shared_among_busy_workers_but_no_more_than_lists() {
        let options = options(&[("average_threshold", "5"), ("weight", "3")]);
        assert_eq!(
            [0, 1, 2].map(|busy| calls(&options, [2, 0, 3], 3, 0, busy)),
            [true, true, false]
        );
        assert!(calls(&options, [2, 0, 5], 3, 0, 9));
        assert!(!calls(&options, [2, 0, 50], 1, 0, 1));
    }

    #[test]
    fn parts_that_a_worker_is_about_to_take_do_not_count() {
        assert_eq!(first_to_call(&options(&[("list_threshold", "6")]), 2, 0, 2), 9);
        assert!(!calls(&options(&[("weighted_threshold", "0")]), [1, 0, 0], 1, 1, 0));
    }
}
