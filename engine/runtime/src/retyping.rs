//! What a new type in the source means for the keys and marks that a job has stored.

use engine_contract::{Column, Error, Mode, Notes, Result, Type};
use engine_manifest::Job;
use engine_manifest::spec::DeletePolicy;

use crate::columns::Columns;

/// A source's column whose values no longer read as they did at the job's last publish.
pub(crate) struct Retyped {
    /// In the source.
    pub name: String,
    /// Such as "from text to uuid".
    pub change: String,
    effect: Effect,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// They are the same values, and may sort or hash otherwise.
    Respelled,
    /// They have more or less filling, which only a server of the source's kind ignores.
    Padded,
    /// They have gained or lost a zone.
    Zoned,
    /// They may have been rounded or normalised.
    Altered,
}

impl Retyped {
    /// A hash is made from the value's text, so for a `hashed` column any other spelling counts.
    pub fn of((ty, native): (Type, &str), new: &Column, hashed: bool) -> Option<Self> {
        // SQLite names the type of an expression only when asked to find it.
        if native == new.native.name || native.is_empty() || new.native.name.is_empty() {
            return None;
        }
        let is_plain = |ty| matches!(ty, Type::Int { .. } | Type::Text { .. } | Type::Uuid);
        let keeps_text = match (ty, new.ty) {
            (Type::Decimal { scale: old, .. }, Type::Decimal { scale, .. }) => old == scale,
            (old, new) => is_plain(old) && is_plain(new),
        };
        let effect = match effect((ty, native), new) {
            effect if hashed && (!keeps_text || effect == Some(Effect::Padded)) => Effect::Altered,
            effect => effect?,
        };
        Some(Self { name: new.name.clone(), change: format!("from {native} to {}", new.native.name), effect })
    }

    pub fn collated(new: &Column, collation: &str) -> Self {
        Self { name: new.name.clone(), change: format!("its collation to {collation}"), effect: Effect::Respelled }
    }
}

fn effect((old, native): (Type, &str), new: &Column) -> Option<Effect> {
    use Type::{
        Bytes, Date, Decimal, Float32, Float64, Instant, Int, Interval, Json, Numeric, Other, Text, Time, Timestamp,
        Uuid,
    };

    let is_padded = |native: &str| ["character(", "binary("].iter().any(|start| native.starts_with(start));
    let scale = |ty| match ty {
        Decimal { scale, .. } => scale,
        Numeric => u16::MAX,
        _ => 0,
    };
    let unless = |is_kept: bool| (!is_kept).then_some(Effect::Altered);
    match (old, new.ty) {
        (Text { .. }, Text { .. }) if is_padded(native) => Some(Effect::Padded),
        (Text { .. }, Text { .. }) | (Bytes, Bytes) => unless(!is_padded(&new.native.name)),
        (Int { .. } | Decimal { .. } | Numeric, Int { .. } | Decimal { .. } | Numeric) => {
            unless(scale(old) <= scale(new.ty))
        }
        (Date | Timestamp { .. }, Date | Timestamp { .. })
        | (Instant { .. }, Instant { .. })
        | (Time { .. }, Time { .. })
        | (Interval { .. }, Interval { .. }) => unless(old.tick() >= new.ty.tick()),
        (Date | Timestamp { .. }, Instant { .. }) | (Instant { .. }, Date | Timestamp { .. }) => Some(Effect::Zoned),
        (Float32, Float64) => None,
        (Int { .. } | Uuid | Other, Text { .. }) | (Other, Other) | (Json, Json) => Some(Effect::Respelled),
        _ => unless(old == new.ty),
    }
}

/// For a load that keeps the target's rows. `alike` says that the target is of the source's kind.
pub(crate) fn check(job: &Job, columns: &Columns, alike: bool, notes: &Notes) -> Result<()> {
    for (at, column) in columns.incoming.iter().enumerate().filter(|(_, column)| !column.supplied) {
        let Some(Retyped { name, change, effect }) = columns.retyped(&column.source.name) else { continue };
        let may_differ = *effect != Effect::Respelled && !(*effect == Effect::Padded && alike);
        // Under `deletes` the rows of the old keys go.
        if may_differ && job.to.mode.is_keyed() && job.to.deletes == DeletePolicy::Ignore && columns.key.contains(&at) {
            let (harm, fix) = match job.to.mode {
                Mode::Upsert if !job.to.is_topic() => ("be stored twice", "run it once with `--full-refresh`"),
                Mode::Update => ("miss its row", "correct the target's keys"),
                _ => ("be stored twice", "correct the target's keys"),
            };
            let message = format!("key `{name}` has changed {change}, so a value may read otherwise and {harm}");
            if column.declared.is_none() {
                let name = &column.name;
                let help = format!(
                    "{fix}; once the target's keys match, naming the type of `{name}` in `to.types` lets the job go on"
                );
                return Err(Error::new(message).help(help));
            }
            notes.warn(format!("{message}; `engine verify` shows whether it has"));
        }
        if *effect == Effect::Zoned {
            notes.warn(format!(
                "column `{name}` has changed {change}; older rows stay as they are, so the target may mix local times with UTC \
                 until `--full-refresh`"
            ));
        }
    }
    Ok(())
}
