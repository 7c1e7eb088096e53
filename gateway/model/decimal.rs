//! Numbers with every digit that was written.

use std::{fmt, ops::Add};

/// `digits` times ten to the `exponent`, with no zeros at either end.
#[derive(Default, PartialEq)]
pub struct Decimal {
    pub is_negative: bool,
    pub digits: String,
    pub exponent: i64,
}

impl Decimal {
    /// From a number as JSON writes it.
    pub fn of(number: &str) -> Self {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let padded = all.trim_start_matches(['-', '0']);
        let digits = padded.trim_end_matches('0');
        if digits.is_empty() {
            return Self::default();
        }
        let exponent =
            exponent.parse().unwrap_or(if exponent.starts_with('-') { i32::MIN } else { i32::MAX });
        let exponent = i64::from(exponent) + (padded.len() - digits.len()) as i64 - fraction.len() as i64;
        Self { is_negative: number.starts_with('-'), digits: digits.into(), exponent }
    }
}

/// What a budget counts: zero or more, to 18 decimal places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(u128);

const PLACES: u32 = 18;
const UNIT: u128 = 10_u128.pow(PLACES);

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(UNIT);
    /// The most that a limit or one call may name.
    pub const MAX: Self = Self(UNIT * UNIT);

    /// From a number as JSON writes it. Further places round up, so that no amount is free.
    /// `None` if it is negative, above [`Self::MAX`] or no number.
    pub fn parse(number: &str) -> Option<Self> {
        serde_json::from_str::<serde::de::IgnoredAny>(number).ok()?;
        let Decimal { is_negative, digits, exponent } = Decimal::of(number);
        if is_negative || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let shift = exponent + i64::from(PLACES);
        let dropped = usize::try_from(-shift).unwrap_or(0).min(digits.len());
        let kept: u128 = format!("0{}", &digits[..digits.len() - dropped]).parse().ok()?;
        let units = kept.checked_mul(10_u128.checked_pow(shift.max(0).try_into().ok()?)?)?;
        Some(Self(units.checked_add((dropped > 0).into())?)).filter(|amount| *amount <= Self::MAX)
    }

    /// From the whole part, and the rest in the smallest unit.
    pub fn from_parts(whole: u64, fraction: u64) -> Self {
        Self(u128::from(whole) * UNIT + u128::from(fraction))
    }

    pub fn parts(self) -> (u64, u64) {
        ((self.0 / UNIT).try_into().unwrap_or(u64::MAX), (self.0 % UNIT) as u64)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        self.checked_sub(other).unwrap_or_default()
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (whole, 0) => write!(out, "{whole}"),
            (whole, fraction) => write!(out, "{whole}.{}", format!("{fraction:018}").trim_end_matches('0')),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_exact_or_rounded_up_or_refused() {
        for (number, amount) in [
            ("0.30000000000000004", Some("0.30000000000000004")),
            ("12.50E+2", Some("1250")),
            ("-0.0", Some("0")),
            ("1e18", Some("1000000000000000000")),
            ("1e-99999999999", Some("0.000000000000000001")),
            ("0.9999999999999999991", Some("1")),
            ("1000000000000000000.5", None),
            ("1e99999999999", None),
            ("-1e-30", None),
            ("1,000", None),
            ("", None),
            ("[]", None),
            ("true", None),
        ] {
            assert_eq!(Amount::parse(number).map(|it| it.to_string()).as_deref(), amount, "{number}");
        }
    }
}
