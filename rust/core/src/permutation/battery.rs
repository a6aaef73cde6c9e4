//! A statistical battery: can these orders be told from uniformly random ones?
//!
//! `checks` draws orders and counts what it sees, and `statistics` turns the counts into
//! p-values. This file picks the sizes and judges. Seeds are fixed, so the verdict is too.

mod checks;
mod statistics;

use super::{MAX_ROWS, MAX_TABLE_ROWS, ROUNDS};
use checks::{Finding, Subject};

/// With about 500 findings, a perfect shuffle would fail one run in a thousand or so.
const SMALLEST_P_VALUE: f64 = 1e-6;

const FEWEST_ROUNDS_THAT_PASS: usize = 8;

/// The smallest grid with no spare cells, 66 × 64. The network is at its weakest there.
const SMALLEST_FULL_GRID: u64 = 4224;

const SIZES: [u64; 18] = [
    MAX_TABLE_ROWS - 1,
    MAX_TABLE_ROWS,
    MAX_TABLE_ROWS + 1,
    4099, // prime
    SMALLEST_FULL_GRID,
    65 * 65,
    (1 << 13) - 1,
    (1 << 13) + 1,
    (1 << 16) - 1,
    1 << 16,
    (1 << 16) + 1,
    1001 * 1001,
    100_000_007, // prime
    (1 << 32) - 1,
    (1 << 32) + 1,
    1_000_000_000_039, // prime
    (1 << 62) + 1,
    MAX_ROWS,
];

fn findings_at_size(subject: Subject) -> Vec<Finding> {
    let mut findings = subject.position_by_value();
    findings.extend(subject.lagged_pairs());
    findings.extend(subject.ascending_runs());
    findings.extend(subject.neighbouring_orders());
    // These need whole orders.
    if subject.rows < 1 << 20 {
        findings.extend(subject.cycles());
        findings.extend(subject.kept_distances());
    }
    findings
}

fn all_findings(rounds: usize, effort: u64) -> Vec<Finding> {
    let subject = |rows| Subject { rows, rounds, effort };
    let tiny = (2..=7).flat_map(|rows| subject(rows).whole_orders());
    tiny.chain(SIZES.into_iter().flat_map(|rows| findings_at_size(subject(rows)))).collect()
}

fn failures(mut findings: Vec<Finding>) -> Vec<Finding> {
    // Too good a fit is as suspect as too bad a one.
    findings
        .retain(|finding| !(SMALLEST_P_VALUE..=1.0 - SMALLEST_P_VALUE).contains(&finding.p_value));
    findings
}

fn assert_passes(findings: Vec<Finding>) {
    let failures = failures(findings);
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn the_order_passes() {
    assert_passes(all_findings(ROUNDS, 1));
}

#[test]
fn the_weakest_grid_tells_enough_rounds_from_too_few() {
    let subject = |rounds| Subject { rows: SMALLEST_FULL_GRID, rounds, effort: 8 };
    assert_passes(findings_at_size(subject(FEWEST_ROUNDS_THAT_PASS)));
    for rounds in 1..FEWEST_ROUNDS_THAT_PASS {
        let failures = failures(subject(rounds).kept_distances());
        assert!(!failures.is_empty(), "{rounds} rounds pass");
    }
}

#[test]
fn every_check_rejects_a_network_of_no_rounds() {
    let subject = Subject { rows: SMALLEST_FULL_GRID, rounds: 0, effort: 1 };
    for finding in findings_at_size(subject) {
        assert!(!failures(vec![finding.clone()]).is_empty(), "{finding:?}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn heavy_battery() {
    for rounds in [FEWEST_ROUNDS_THAT_PASS, ROUNDS] {
        assert_passes(all_findings(rounds, 30));
    }
}
