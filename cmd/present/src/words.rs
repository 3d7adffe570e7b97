//! Values as people read them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};

use gangway_model::{
    Agent, Amount, Job, JobRecord, OnDisconnect, Resource, Resources, Span, Taint, TaintEffect, Task,
    TaskStage, Timestamp, WHOLE,
};

use super::facts;

/// With escapes in place of the characters that would move the cursor, or turn the text round.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// At most two units, as in `45s`, `5m12s`, `3h7m` and `12d4h`.
pub fn roughly(span: Span) -> String {
    let seconds = span.0 / Span::seconds(1).0;
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown =
        parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let text: String = shown.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

pub fn time_left(expires: Timestamp, now: Timestamp) -> String {
    if expires <= now { "expired".into() } else { roughly(expires - now) }
}

/// `1 task`, `2 tasks`
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// RFC 3339, to the second.
pub fn date(time: Timestamp) -> String {
    let seconds = i64::try_from(time.0 / Span::seconds(1).0).unwrap_or(i64::MAX);
    jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX).to_string()
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

pub fn pairs(map: &BTreeMap<String, String>) -> String {
    list(map.iter().map(|(key, value)| format!("{key}={value}")))
}

pub fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The name of a variant as manifests write it.
pub fn lower(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// Bytes are rounded, as in `15.6Gi`: a machine's memory is seldom a round number.
pub fn amount(resource: &Resource, amount: Amount) -> String {
    let power = amount.checked_ilog2().unwrap_or(0) / 10;
    if resource.scale() != 1 || power == 0 {
        return resource.format_amount(amount);
    }
    let number = format!("{:.1}", amount as f64 / (1u64 << (10 * power)) as f64);
    format!("{}{}", number.trim_end_matches(".0"), ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize - 1])
}

pub fn bytes(count: u64) -> String {
    amount(&Resource::Memory, count.try_into().unwrap_or(Amount::MAX))
}

/// Thousandths, as in `0.25`.
pub fn part(thousandths: impl Into<Amount>) -> String {
    (thousandths.into() as f64 / WHOLE as f64).to_string()
}

/// Thousandths, as in `12.5%`.
pub fn percent(thousandths: impl Into<Amount>) -> String {
    format!("{}%", thousandths.into() as f64 / 10.0)
}

/// `0-3,8,10-11`, as the kernel writes sets of CPUs.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers = Vec::from_iter(BTreeSet::from_iter(numbers));
    list(numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => list(run),
    }))
}

/// `2/64`, or nothing where there is none of the resource.
pub fn share(resource: &Resource, used: &Resources, capacity: &Resources) -> String {
    match (used.get(resource), capacity.get(resource)) {
        (0, 0) => String::new(),
        (used, capacity) => format!("{}/{}", amount(resource, used), amount(resource, capacity)),
    }
}

/// `cpu=2,memory=4Gi`
pub fn resources(resources: &Resources) -> String {
    list(resources.iter().map(|(resource, count)| format!("{resource}={}", amount(resource, count))))
}

/// Every task takes one of `pods`, which goes without saying.
pub fn without_pods(resources: &Resources) -> Resources {
    let asked = resources.iter().filter(|(resource, _)| **resource != Resource::Pods);
    asked.map(|(resource, amount)| (resource.clone(), amount)).collect()
}

pub fn taint(taint: &Taint) -> String {
    let value = if taint.value.is_empty() { String::new() } else { format!("={}", taint.value) };
    format!("{}{value}:{}", taint.key, taint_effect(taint.effect()))
}

pub fn taint_effect(effect: TaintEffect) -> String {
    format!("{effect:?}")
}

/// As its annotation has it.
pub fn disconnect_rule(rule: OnDisconnect) -> &'static str {
    match rule {
        OnDisconnect::Unspecified | OnDisconnect::Wait => "wait",
        OnDisconnect::StopAndMove => "stop-and-move",
        OnDisconnect::Move => "move",
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn agent_status(agent: &Agent, disconnected: bool) -> &'static str {
    match (agent.silent_since, agent.incarnation) {
        (Some(_), _) => "Silent",
        (None, 0) => "Joining",
        (None, _) if disconnected => "Disconnected",
        (None, _) => "Ready",
    }
}

pub fn task_status(task: &Task) -> String {
    match task.stage() {
        TaskStage::Ended if task.end.is_none() => format!("{},Unconfirmed", task.outcome()),
        TaskStage::Ended => task.outcome().to_string(),
        _ if task.is_told_to_stop() => "Stopping".into(),
        TaskStage::Running if task.unready => "NotReady".into(),
        TaskStage::Running => "Running".into(),
        _ if task.held => "Held".into(),
        TaskStage::Preparing | TaskStage::Prepared | TaskStage::Released => "Starting".into(),
    }
}

/// As the job was written: `PyTorchJob`, `Job.batch`.
pub fn job_kind(job: &Job) -> String {
    match job.source.api_version.split_once('/') {
        Some((group, _)) if job.source.kind == "Job" && group != "gangway.dev" => format!("Job.{group}"),
        _ => job.source.kind.clone(),
    }
}

/// How far a service has come.
pub fn replicas(job: &Job) -> String {
    let outdated = job.count(|progress| progress.outdated);
    format!("{} wanted, {} ready, {outdated} outdated", facts::task_total(job), facts::ready_tasks(job))
}

/// The clusters in which it has had tasks.
pub fn clusters(record: &JobRecord) -> String {
    list(record.tasks.iter().map(|task| &task.cluster).collect::<BTreeSet<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_cannot_steer_the_terminal() {
        assert_eq!(harmless("a\x1b[2J\r\n\u{9b}\u{202e}é\"\\"), r#"a\u{1b}[2J\r\n\u{9b}\u{202e}é"\"#);
    }

    #[test]
    fn a_span_is_given_in_its_two_largest_units() {
        let shown = [0, 59, 61, 3600, 3659, 90_061].map(|seconds| roughly(Span::seconds(seconds)));
        assert_eq!(shown, ["0s", "59s", "1m1s", "1h", "1h", "1d1h"]);
    }

    #[test]
    fn consecutive_numbers_become_ranges() {
        assert_eq!(ranges([10, 2, 0, 1, 8, 11, 3]), "0-3,8,10-11");
    }

    #[test]
    fn only_bytes_are_rounded() {
        let shown =
            [0, 1000, 512 << 20, 16_777_216_000, Amount::MAX].map(|bytes| amount(&Resource::Memory, bytes));
        assert_eq!(shown, ["0", "1000", "512Mi", "15.6Gi", "8Ei"]);
        assert_eq!(amount(&Resource::Cpu, 1_234_567), "1234.567");
    }
}
