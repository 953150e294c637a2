//! Statistics in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use tymeac_core::stats::{
    Counts, FunctionStats, QueueState, QueueStats, Stats, Timing, WorkerState,
};

/// Samples by family, since those of one must stand together. One whose name ends in `_total` is a
/// counter.
#[derive(Default)]
struct Families(BTreeMap<&'static str, String>);

/// The labels of a sample so far.
#[derive(Clone)]
struct Labels(String);

impl Labels {
    fn with(&self, label: &str, value: impl ToString) -> Self {
        let value =
            value.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let comma = if self.0.is_empty() { "" } else { "," };
        Self(format!("{}{comma}{label}=\"{value}\"", self.0))
    }
}

impl Families {
    fn text(&mut self, name: &'static str, help: &str) -> &mut String {
        let kind = match name {
            _ if name.ends_with("_total") => "counter",
            _ if name.ends_with("_time_seconds") => "summary",
            _ => "gauge",
        };
        self.0.entry(name).or_insert_with(|| {
            format!("# HELP tymeac_{name} {help}\n# TYPE tymeac_{name} {kind}\n")
        })
    }

    fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: impl ToString) {
        let _ =
            writeln!(self.text(name, help), "tymeac_{name}{{{}}} {}", labels.0, value.to_string());
    }

    fn add_each(
        &mut self,
        name: &'static str,
        help: &str,
        (labels, by): (&Labels, &str),
        counts: &Counts,
    ) {
        counts.iter().for_each(|(kind, count)| self.add(name, help, &labels.with(by, kind), count));
    }

    /// The quantiles are the recent ones.
    fn add_summary(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &Labels,
        timing: Option<Timing>,
    ) {
        let Some(Timing { count, mean, recent, .. }) = timing else { return };
        let quantiles = recent.map_or([f64::NAN; 3], |it| [it.p50, it.p90, it.p99]);
        for (quantile, value) in [0.5, 0.9, 0.99].into_iter().zip(quantiles) {
            self.add(name, help, &labels.with("quantile", quantile), value);
        }
        for (end, value) in [("sum", mean * count as f64), ("count", count as f64)] {
            let _ = writeln!(self.text(name, help), "tymeac_{name}_{end}{{{}}} {value}", labels.0);
        }
    }

    fn add_queue(&mut self, labels: &Labels, queue: &QueueStats) {
        for state in
            [QueueState::Normal, QueueState::Slow, QueueState::Paused, QueueState::Disabled]
        {
            let value = u8::from(state == queue.state);
            self.add(
                "queue_state",
                "1 for the state that it is in.",
                &labels.with("state", state),
                value,
            );
        }
        for state in
            [WorkerState::Starting, WorkerState::Idle, WorkerState::Busy, WorkerState::Stuck]
        {
            let count = queue.workers.iter().filter(|worker| worker.state == state).count();
            self.add("queue_workers", "Workers by state.", &labels.with("state", state), count);
        }
        let oldest = queue.workers.iter().filter_map(|worker| worker.job_time).fold(0.0, f64::max);
        self.add("queue_oldest_job_seconds", "The age of the oldest running job.", labels, oldest);
        for (name, help, value) in [
            ("queue_max_workers", "Its max_workers.", queue.max_workers as u64),
            ("queue_capacity", "The capacity of each wait list.", queue.capacity as u64),
            ("queue_parked", "Waiting parts that are parked.", queue.parked),
            ("queue_accepted_total", "Parts that were accepted.", queue.accepted),
            ("queue_completed_total", "Parts that succeeded.", queue.completed),
            ("queue_failed_total", "Parts that ended in any other way.", queue.failed),
            ("queue_rejected_total", "Parts that were refused.", queue.rejected),
            ("queue_retried_total", "Jobs that were run again after a crash.", queue.retried),
            ("queue_turned_slow_total", "Times that it turned slow.", queue.turned_slow),
        ] {
            self.add(name, help, labels, value);
        }
        self.add_each(
            "queue_outcomes_total",
            "Parts by how they ended.",
            (labels, "status"),
            &queue.outcomes,
        );
        self.add_each(
            "queue_refusals_total",
            "Refusals by their reason.",
            (labels, "status"),
            &queue.refusals,
        );
        self.add_each(
            "queue_worker_starts_total",
            "Workers by why they started.",
            (labels, "cause"),
            &queue.worker_starts,
        );
        self.add_summary(
            "queue_wait_time_seconds",
            "How long parts waited.",
            labels,
            queue.wait_time,
        );
        self.add_summary("queue_run_time_seconds", "How long jobs ran.", labels, queue.run_time);
        for ((list, waiting), number) in queue.lists.iter().zip(&queue.waiting).zip(1..) {
            for (name, help, value) in [
                ("list_waiting", "Parts in the wait list.", *waiting),
                ("list_high_water", "The most parts that it has had.", list.high_water),
                (
                    "list_overflows_total",
                    "Parts that found it full, and went to a later one.",
                    list.overflows,
                ),
                ("list_backed_out_total", "Reservations that were given up.", list.backed_out),
            ] {
                self.add(name, help, &labels.with("list", number), value);
            }
        }
    }

    fn add_function(&mut self, labels: &Labels, function: &FunctionStats) {
        for (name, help, value) in [
            ("function_accepted_total", "Requests that were accepted.", function.accepted),
            ("function_unfinished", "Those that have not ended.", function.unfinished),
            (
                "function_duplicates_total",
                "Requests that shared the work of their key.",
                function.duplicates,
            ),
            ("function_sync_limit", "The limit of delegate.", function.sync_limit as u64),
            ("function_expired_total", "Outcomes that nobody fetched.", function.expired),
        ] {
            self.add(name, help, labels, value);
        }
        self.add_each(
            "function_outcomes_total",
            "Requests by how they ended.",
            (labels, "status"),
            &function.outcomes,
        );
        self.add_each(
            "function_refusals_total",
            "Refusals by their reason.",
            (labels, "status"),
            &function.refusals,
        );
        self.add_summary(
            "function_time_seconds",
            "How long requests took.",
            labels,
            function.total_time,
        );
    }
}

pub fn of(scheduler: &str, stats: &Stats) -> String {
    let mut families = Families::default();
    let labels = Labels(String::new()).with("scheduler", scheduler);
    for (name, help, value) in [
        ("in_flight", "Unfinished requests that are not parked.", stats.in_flight),
        ("held_bytes", "What counts against max_bytes.", stats.held_bytes),
        ("kept", "What counts against max_kept.", stats.kept),
        ("stalled", "Requests on the stalled list.", stats.stalled),
        ("stalled_dropped_total", "Those that it had no room for.", stats.stalled_dropped),
    ] {
        families.add(name, help, &labels, value);
    }
    for (name, queue) in &stats.queues {
        families.add_queue(&labels.with("queue", name), queue);
    }
    for (name, function) in &stats.functions {
        families.add_function(&labels.with("function", name), function);
    }
    families.0.into_values().collect()
}
