//! Reading an option's value from text. A failure says what was expected.

use std::ops::RangeInclusive;
use std::os::fd::RawFd;
use std::time::Duration;

use bytesize::ByteSize;

use super::{Codec, WhenFull};
use crate::os;

type Parsed<T> = Result<T, String>;

pub fn optional<T>(parse: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    unless("none", parse)
}

/// `None` stands for the scheduler's option of the same name.
pub fn or_inherited<T>(parse: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    unless("inherit", parse)
}

fn unless<T>(
    word: &'static str,
    parse: impl Fn(&str) -> Parsed<T>,
) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |text| {
        if text.trim().eq_ignore_ascii_case(word) {
            return Ok(None);
        }
        parse(text).map(Some).map_err(|expected| format!("{expected}, or {word}"))
    }
}

pub fn count(range: RangeInclusive<usize>) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        text.trim().parse().ok().filter(|n| range.contains(n)).ok_or_else(|| match *range.end() {
            usize::MAX => format!("a whole number from {}", range.start()),
            end => format!("a whole number from {} to {end}", range.start()),
        })
    }
}

pub fn amount(text: &str) -> Parsed<f64> {
    let number = text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    number.ok_or_else(|| "a number from 0".to_owned())
}

/// In any case of letters, so `5M` is minutes too.
pub fn duration(text: &str) -> Parsed<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
    }
    .ok_or_else(|| "a duration such as 250ms, 2s or a number of seconds".to_owned())
}

/// For the limits where zero would fail every request, and is often meant as "no limit".
pub fn positive_duration(text: &str) -> Parsed<Duration> {
    Some(duration(text)?).filter(|span| !span.is_zero()).ok_or_else(|| "above zero".to_owned())
}

pub fn size(range: RangeInclusive<u64>) -> impl Fn(&str) -> Parsed<u64> {
    move |text| match text.trim().parse() {
        Ok(ByteSize(bytes)) if range.contains(&bytes) => Ok(bytes),
        Ok(_) => Err(format!("from {} to {}", ByteSize(*range.start()), ByteSize(*range.end()))),
        Err(_) => Err("a size such as 512MiB or a number of bytes".to_owned()),
    }
}

/// A size, or a percentage of the memory that this process may use.
pub fn memory(text: &str) -> Parsed<u64> {
    match text.trim().strip_suffix('%').map(amount) {
        Some(Ok(percent)) => Ok((os::usable_memory() as f64 * percent / 100.0) as u64),
        _ => size(0..=u64::MAX)(text).map_err(|expected| expected + ", or a share such as 25%"),
    }
}

pub fn text(text: &str) -> Parsed<String> {
    Ok(text.to_owned())
}

pub fn flag(text: &str) -> Parsed<bool> {
    text.trim().to_lowercase().parse().map_err(|_| "true or false".to_owned())
}

pub fn codec(text: &str) -> Parsed<Codec> {
    match text.trim() {
        "pickle" => Ok(Codec::Pickle),
        "json" => Ok(Codec::Json),
        "bytes" => Ok(Codec::Bytes),
        _ => Err("pickle, json or bytes".to_owned()),
    }
}

pub fn descriptors(text: &str) -> Parsed<Vec<RawFd>> {
    let list = |text: &str| {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items
            .map(|item| item.parse().ok().filter(|fd| *fd >= 0))
            .collect::<Option<_>>()
            .ok_or_else(|| "descriptor numbers with commas between them".to_owned())
    };
    Ok(optional(list)(text)?.unwrap_or_default())
}

pub fn when_full(text: &str) -> Parsed<WhenFull> {
    match text.trim() {
        "reject" => Ok(WhenFull::Reject),
        "wait" => Ok(WhenFull::Wait),
        _ => Err("reject or wait".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, millis) in
            [("250ms", 250), (" 2 s ", 2000), ("1.5", 1500), ("1.5s", 1500), ("1m 30s", 90_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "soon", "-1", "nan", "inf", "2 parsecs"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_units_and_keep_to_their_range() {
        let size = size(1..=1 << 30);
        assert_eq!(size("512MiB"), Ok(512 << 20));
        assert_eq!(size("4096"), Ok(4096));
        for text in ["0", "2GiB", "-1", "big"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn none_lifts_a_limit() {
        assert_eq!(optional(duration)("None"), Ok(None));
        assert_eq!(descriptors("none"), Ok(vec![]));
        assert_eq!(descriptors("5, 7"), Ok(vec![5, 7]));
    }
}
