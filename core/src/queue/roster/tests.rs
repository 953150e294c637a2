//! The roster's rules, with no thread or clock.

use super::*;

const NOW: Time = Time(1);

fn options(min_workers: usize, max_workers: usize) -> QueueOptions {
    QueueOptions { min_workers, max_workers, ..QueueOptions::default() }
}

fn recruit_all(roster: &mut Roster, options: &QueueOptions, unclaimed: u64) -> Vec<Arc<Worker>> {
    std::iter::from_fn(|| roster.recruit(options, NOW, unclaimed)).collect()
}

#[test]
fn a_worker_starts_for_each_part_that_would_wait_up_to_max_workers() {
    for (min, unclaimed, started) in [(0, 0, 0), (0, 3, 3), (0, 9, 4), (2, 0, 2), (2, 3, 3)] {
        let workers = recruit_all(&mut Roster::default(), &options(min, 4), unclaimed);
        assert_eq!(workers.len(), started, "min {min}, unclaimed {unclaimed}");
    }
}

#[test]
fn idle_workers_retire_down_to_min_workers_and_keep_their_places_until_they_have_left() {
    let (mut roster, options) = (Roster::default(), options(1, 3));
    let workers = recruit_all(&mut roster, &options, 3);
    let retiring = workers.iter().filter(|it| roster.must_retire(&options, it, true)).count();
    assert_eq!(retiring, 2);
    assert!(!roster.has_vacancy(&options, NOW));
    roster.left(&workers[0], NOW, None);
    assert!(roster.has_vacancy(&options, NOW));
}

#[test]
fn three_failures_disable_the_queue_and_a_probe_brings_it_back() {
    let (mut roster, options, mut now) = (Roster::default(), options(0, 2), NOW);
    for failures in 0..40 {
        assert_eq!(roster.verdict(&options, now).is_some(), failures >= 3);
        let worker = roster.recruit(&options, now, u64::from(failures < 3)).unwrap();
        roster.left(&worker, now, Some(Error::invalid("no licence")));
        assert!(roster.recruit(&options, now, 1).is_none());
        let retry_at = roster.next_change(&options, now);
        assert!(retry_at.since(now) <= Duration::from_secs(5));
        now = retry_at;
    }
    assert!(roster.verdict(&options, now).unwrap().to_string().contains("no licence"));
    let probe = roster.recruit(&options, now, 0).unwrap();
    roster.opened(&probe);
    assert!(roster.verdict(&options, now).is_none());
}

#[test]
fn workers_that_keep_dying_before_any_job_are_started_ever_more_slowly() {
    let (mut roster, options, mut now) = (Roster::default(), options(1, 1), NOW);
    for _ in 0..30 {
        let worker = roster.recruit(&options, now, 0).unwrap();
        roster.opened(&worker);
        roster.left(&worker, now, None);
        now = now.max(roster.retry_at);
    }
    assert!(now.since(NOW) > Duration::from_secs(10));
    assert_eq!(roster.verdict(&options, now).unwrap().status(), Status::Startup);
}

#[test]
fn stuck_threads_are_given_up_on_only_when_they_hold_every_place_for_a_further_second() {
    let (mut roster, options) = (Roster::default(), options(0, 2));
    let workers = recruit_all(&mut roster, &options, 2);
    let later = NOW + Duration::from_secs(1);
    for worker in &workers {
        assert!(roster.verdict(&options, later).is_none());
        roster.set_stuck(worker, NOW, Some(Error::new(Status::RunTimeout, "slow")));
    }
    assert!(roster.verdict(&options, NOW).is_none());
    assert_eq!(roster.verdict(&options, later).unwrap().status(), Status::NoWorker);
    roster.set_stuck(&workers[0], later, None);
    assert!(roster.verdict(&options, later).is_none());
}

fn open_all(roster: &mut Roster, options: &QueueOptions, unclaimed: u64) -> Vec<Arc<Worker>> {
    let workers = recruit_all(roster, options, unclaimed);
    workers.iter().for_each(|worker| roster.opened(worker));
    workers
}

/// Lets the one worker leave that has been told to, and returns its successor.
fn replace_one(roster: &mut Roster, options: &QueueOptions) -> Arc<Worker> {
    assert!((0..2).all(|_| roster.advance_rollout(options).is_none()));
    let mut leaving = roster.members();
    leaving.retain(|worker| roster.must_retire(options, worker, false));
    assert_eq!(leaving.len(), 1);
    assert!(roster.recruit(options, NOW, 0).is_none());
    roster.left(&leaving[0], NOW, None);
    roster.recruit(options, NOW, 0).unwrap()
}

#[test]
fn a_rollout_replaces_workers_one_at_a_time() {
    let (mut roster, options) = (Roster::default(), options(0, 3));
    open_all(&mut roster, &options, 3);
    let generation = roster.begin_rollout();
    for _ in 0..3 {
        let successor = replace_one(&mut roster, &options);
        assert_eq!(successor.generation, generation);
        assert!(roster.advance_rollout(&options).is_none());
        roster.opened(&successor);
    }
    assert!(roster.advance_rollout(&options).unwrap().is_ok());
    assert!(roster.end_rollout());
    assert!(!roster.uses(0));
}

#[test]
fn a_failed_trial_costs_one_worker_and_no_back_off() {
    let (mut roster, options) = (Roster::default(), options(0, 2));
    open_all(&mut roster, &options, 2);
    let generation = roster.begin_rollout();
    let trial = replace_one(&mut roster, &options);
    roster.left(&trial, NOW, Some(Error::invalid("no licence")));
    assert!(roster.advance_rollout(&options).unwrap().is_err());
    assert!(!roster.end_rollout());
    assert!(!roster.uses(generation));
    assert_eq!(roster.recruit(&options, NOW, 1).unwrap().generation, 0);
}
