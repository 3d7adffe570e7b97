//! Measurements, and how they are summed up.

use std::time::Duration;

pub struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    is_yardstick: bool,
}

impl Figure {
    pub fn new(what: &str, value: f64, unit: &'static str) -> Self {
        Self { what: what.into(), value, unit, is_yardstick: false }
    }

    pub fn rate(what: &str, count: usize, took: Duration) -> Self {
        Self::new(what, count as f64 / took.as_secs_f64(), "a second")
    }

    pub fn time(what: &str, took: Duration) -> Self {
        Self::new(what, took.as_secs_f64() * 1e3, "ms")
    }

    pub fn size(what: &str, bytes: u64) -> Self {
        Self::new(what, bytes as f64 / f64::from(1 << 20), "MiB")
    }

    /// The row's first figure is divided by this one.
    pub fn into_yardstick(self) -> Self {
        Self { is_yardstick: true, ..self }
    }
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// One line for all figures of the same thing, with their median and range.
pub fn print(figures: &[Figure]) {
    let mut medians: Vec<(&Figure, f64)> = Vec::new();
    for figure in figures {
        if medians.iter().any(|(earlier, _)| earlier.what == figure.what) {
            continue;
        }
        let mut values: Vec<_> =
            figures.iter().filter(|it| it.what == figure.what).map(|it| it.value).collect();
        values.sort_by(f64::total_cmp);
        let range = match values[..] {
            [least, .., most] => format!(" ({} to {}, of {})", shown(least), shown(most), values.len()),
            _ => String::new(),
        };
        let median = f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2]);
        println!("  {}: {} {}{range}", figure.what, shown(median), figure.unit);
        medians.push((figure, median));
    }
    if let Some((_, yardstick)) = medians.iter().find(|(figure, _)| figure.is_yardstick) {
        println!("  ratio of the medians: {:.2}", medians[0].1 / yardstick);
    }
}

fn shown(value: f64) -> String {
    format!("{value:.*}", if value < 100.0 { 1 } else { 0 })
}
