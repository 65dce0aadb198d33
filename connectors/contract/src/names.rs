//! Finds a name among others, as people write it.

/// The position of `wanted`: the same spelling, or else the only one that differs just in case or outer spaces.
pub fn position<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str> + Clone) -> Option<usize> {
    if let Some(exact) = names.clone().into_iter().position(|name| name == wanted) {
        return Some(exact);
    }
    let folded = wanted.trim().to_lowercase();
    let mut alike = names.into_iter().enumerate().filter(|(_, name)| name.trim().to_lowercase() == folded);
    let (first, _) = alike.next()?;
    alike.next().is_none().then_some(first)
}

/// The name that `wanted` is most likely a slip for.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let allowed = (wanted.chars().count() / 3).clamp(1, 4) + 1;
    names
        .into_iter()
        .filter(|name| name.len().abs_diff(wanted.len()) <= allowed * 3)
        .map(|name| (strsim::osa_distance(&wanted, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= allowed && *distance < name.len().max(wanted.len()))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// A fix for an unknown name: the nearest one, or else the choices.
pub fn suggest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str> + Clone) -> String {
    const SHOWN: usize = 24;
    if let Some(name) = nearest(wanted, names.clone()) {
        return format!("did you mean `{name}`?");
    }
    let mut choices: Vec<String> = names.into_iter().take(SHOWN + 1).map(|name| format!("`{name}`")).collect();
    if let Some(last) = choices.get_mut(SHOWN) {
        *last = "…".into();
    }
    if choices.is_empty() { "none is declared; add it".into() } else { format!("use one of {}", choices.join(", ")) }
}

/// A short name for `parts` that is the same in every version, for locks and staging tables.
pub fn stable_hash(parts: &[&str]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes())
}
