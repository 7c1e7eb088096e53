//! Figures, and the table that holds them against their targets.

use std::fmt::Display;

use anyhow::{Result, ensure};

/// Each row is printed as soon as it is known.
pub struct Verdict {
    missed: Vec<String>,
}

impl Verdict {
    pub fn begin() -> Self {
        println!("| Measure | Figure | Target |\n|---|--:|--:|");
        Self { missed: Vec::new() }
    }

    pub fn note(&self, measure: &str, figure: impl Display) {
        println!("| {measure} | {figure} | |");
    }

    pub fn require(&mut self, measure: &str, figure: impl Display, target: impl Display, is_met: bool) {
        println!("| {measure} | {figure} | {target}{} |", if is_met { "" } else { ": **missed**" });
        self.missed.extend((!is_met).then(|| measure.to_owned()));
    }

    pub fn end(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "missed: {}", self.missed.join("; "));
        Ok(())
    }
}

/// Not a number if there are no values, so that no target is met by measuring nothing.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}
