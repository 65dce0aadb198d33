//! A set of instants, as spans that include their start and not their end.

use serde::{Deserialize, Serialize};

/// In order, and none touches the next.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Spans(pub Vec<(i64, i64)>);

impl Spans {
    pub fn of(start: i64, end: i64) -> Self {
        Self(Vec::from_iter((start < end).then_some((start, end))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn with(&self, other: &Self) -> Self {
        let mut spans = [&self.0[..], &other.0].concat();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(spans)
    }

    pub fn without(&self, other: &Self) -> Self {
        let cut = |spans: Vec<(i64, i64)>, (from, to): &(i64, i64)| {
            let parts = spans.into_iter().flat_map(|(start, end)| [(start, end.min(*from)), (start.max(*to), end)]);
            parts.filter(|(start, end)| start < end).collect()
        };
        Self(other.0.iter().fold(self.0.clone(), cut))
    }

    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }
}
