//! Percentiles of durations, since the start and of late.

use std::mem;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::os::Time;

/// What is *recent* is the present period and the one before.
const PERIOD: Duration = Duration::from_secs(10);
/// The histograms count in these, to two digits.
const UNIT: Duration = Duration::from_nanos(100);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// About how many it stands for. Of very many in a short time, a sample is timed.
    pub count: u64,
    pub mean: f64,
    pub all: Percentiles,
    /// Over the last 10 to 20 s, if there were any.
    pub recent: Option<Percentiles>,
}

/// It takes no memory before its first duration.
#[derive(Default)]
pub struct Recorder(Option<Box<Periods>>);

struct Periods {
    all: Histogram<u64>,
    present: Histogram<u64>,
    last: Histogram<u64>,
    ends_at: Time,
    /// Until there is more to add, or a period ends.
    known: Option<Timing>,
}

fn histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits are allowed")
}

impl Periods {
    fn advance(&mut self, now: Time) {
        if self.ends_at <= now {
            mem::swap(&mut self.present, &mut self.last);
            self.present.reset();
            if self.ends_at + PERIOD <= now {
                self.last.reset();
            }
            self.ends_at = now + PERIOD;
            self.known.take_if(|known| known.recent.is_some());
        }
    }
}

impl Recorder {
    /// The duration stands for `weight` of them.
    pub fn record(&mut self, took: Duration, weight: u64, now: Time) {
        let periods = self.0.get_or_insert_with(|| {
            let (all, present, last) = (histogram(), histogram(), histogram());
            Box::new(Periods { all, present, last, ends_at: now + PERIOD, known: None })
        });
        periods.advance(now);
        periods.known = None;
        let units = took.as_nanos() as u64 / UNIT.as_nanos() as u64;
        for histogram in [&mut periods.all, &mut periods.present] {
            histogram.record_n(units, weight).expect("it grows to fit");
        }
    }

    /// Of all of them together.
    pub fn timing<'a>(
        recorders: impl IntoIterator<Item = &'a mut Self>,
        now: Time,
    ) -> Option<Timing> {
        let mut used: Vec<_> = recorders.into_iter().filter_map(|it| it.0.as_mut()).collect();
        used.iter_mut().for_each(|periods| periods.advance(now));
        if let [only] = &used[..]
            && only.known.is_some()
        {
            return only.known;
        }
        let all = sum(used.iter().map(|it| &it.all));
        let timing = Timing {
            count: all.len(),
            all: percentiles(&all)?,
            mean: all.mean() * UNIT.as_secs_f64(),
            recent: percentiles(&sum(used.iter().flat_map(|it| [&it.present, &it.last]))),
        };
        if let [only] = &mut used[..] {
            only.known = Some(timing);
        }
        Some(timing)
    }
}

fn sum<'a>(mut parts: impl Iterator<Item = &'a Histogram<u64>>) -> Histogram<u64> {
    let first = parts.next().cloned().unwrap_or_else(histogram);
    parts.filter(|part| !part.is_empty()).fold(first, |sum, part| sum + part)
}

fn percentiles(histogram: &Histogram<u64>) -> Option<Percentiles> {
    let at =
        |quantile| histogram.value_at_quantile(quantile) as f64 / (1e9 / UNIT.as_nanos() as f64);
    (!histogram.is_empty()).then(|| Percentiles {
        p50: at(0.5),
        p90: at(0.9),
        p99: at(0.99),
        max: at(1.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_recent_fades_and_the_rest_stays() {
        let (mut recorder, start) = (Recorder::default(), Time::PAST);
        assert!(Recorder::timing([&mut recorder], start).is_none());
        recorder.record(Duration::from_secs(1), 1, start);
        recorder.record(Duration::from_millis(1), 99, start + PERIOD);
        let mut after =
            |periods| Recorder::timing([&mut recorder], start + PERIOD * periods).unwrap();
        let is_near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.01;
        assert!(is_near(after(1).recent.unwrap().max, 1.0));
        assert!(is_near(after(2).recent.unwrap().max, 0.001));
        let Timing { count, all, recent, .. } = after(3);
        assert!(
            count == 100 && recent.is_none() && is_near(all.p99, 0.001) && is_near(all.max, 1.0)
        );
    }
}
