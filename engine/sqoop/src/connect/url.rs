//! Takes a JDBC URL apart, in each maker's syntax.

use percent_encoding::percent_decode_str;

use crate::{Result, usage};

/// A JDBC URL with its properties set apart.
pub struct Jdbc {
    pub(super) product: String,
    pub(super) address: String,
    pub(super) properties: Vec<(String, String)>,
}

impl Jdbc {
    pub fn parse(flag: &str, url: &str) -> Result<Self> {
        let url = url.trim();
        let parts =
            url.get(..5).filter(|start| start.eq_ignore_ascii_case("jdbc:")).map_or(url, |_| &url[5..]).split_once(':');
        let Some((product, rest)) =
            parts.filter(|_| url.to_lowercase().starts_with("jdbc:") || url.starts_with("odbc:"))
        else {
            return Err(usage(
                format!("`--{flag}` is not a JDBC URL"),
                "write one such as `jdbc:postgresql://host/database`",
            ));
        };
        let product = product.to_lowercase();
        let (starts, between, is_encoded) = match product.as_str() {
            "postgresql" | "mysql" | "mariadb" | "sqlite" | "oracle" => (rest.find('?'), '&', true),
            "db2" => (rest.find('=').and_then(|equals| rest[..equals].rfind(':')), ';', false),
            "odbc" => (None, ';', false),
            _ => (rest.find(';'), ';', false),
        };
        let (address, properties) = starts.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
        let property = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
            let unbraced = || {
                value
                    .strip_prefix('{')
                    .and_then(|rest| rest.strip_suffix('}'))
                    .map_or(value.into(), |inner| inner.replace("}}", "}"))
            };
            (
                name.trim().into(),
                if is_encoded { percent_decode_str(value).decode_utf8_lossy().into() } else { unbraced() },
            )
        };
        // SQL Server puts braces around a value with `;` in it, and doubles a `}` there.
        let (mut before, mut in_braces, mut closes) = (' ', false, false);
        let ends = |next: char| {
            in_braces = (in_braces && !(closes && next != '}')) || (!is_encoded && before == '=' && next == '{');
            (closes, before) = (in_braces && next == '}' && !closes, next);
            next == between && !in_braces
        };
        let properties = properties.split(ends).filter(|pair| !pair.trim().is_empty()).map(property).collect();
        Ok(Self { product, address: address.into(), properties })
    }

    pub(super) fn take(&mut self, names: &[&str]) -> Option<String> {
        let taken = self.properties.extract_if(.., |(own, _)| names.iter().any(|name| own.eq_ignore_ascii_case(name)));
        taken.last().map(|(_, value)| value)
    }

    pub(super) fn is(&mut self, name: &str, value: &str) -> bool {
        self.take(&[name]).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    /// The account in Oracle's `thin:user/password@…`, or before a host.
    pub(super) fn take_account(&mut self) -> (Option<String>, Option<String>) {
        let (start, between) = if self.product == "oracle" {
            (self.address.find(':').map(|at| at + 1), '/')
        } else {
            (self.address.find("//").map(|at| at + 2), ':')
        };
        let Some((start, end)) = start
            .zip(self.address.rfind('@'))
            .filter(|(start, end)| start < end && !["sqlite", "odbc"].contains(&&*self.product))
        else {
            return (None, None);
        };
        let account: String = self.address.drain(start..end + usize::from(between == ':')).collect();
        let account = account.strip_suffix('@').unwrap_or(&account);
        account
            .split_once(between)
            .map_or((Some(account.into()), None), |(user, password)| (Some(user.into()), Some(password.into())))
    }
}

/// A URL with no password in it, and whether it had one.
pub fn without_password(url: &str) -> (String, bool) {
    let Ok(mut jdbc) = Jdbc::parse("connect", url) else {
        // A store's URL, such as `s3a://KEY:SECRET@bucket`.
        let secret = url.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
        let secret = secret.and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@')?.0.split_once(':'));
        return secret.map_or((url.into(), false), |(_, secret)| (url.replacen(&format!(":{secret}@"), "@", 1), true));
    };
    let mut bare = match jdbc.take_account() {
        (_, Some(password)) => {
            url.replacen(&format!("{}{password}@", if jdbc.product == "oracle" { '/' } else { ':' }), "@", 1)
        }
        _ => url.into(),
    };
    let between = if bare.contains('?') { '&' } else { ';' };
    let mut had = bare != url;
    // Such as `sslpassword` too, which is not the account's.
    for ending in ["password=", "pwd=", "secret=", "token="] {
        while let Some((start, at)) = bare.to_ascii_lowercase().match_indices(ending).find_map(|(at, _)| {
            let before =
                bare[..at].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter));
            before.ends_with(['?', '&', ';', ':']).then_some((before.len(), at))
        }) {
            let value = &bare[at + ending.len()..];
            let close = value.starts_with('{').then(|| value.replace("}}", "  ").find('}')).flatten().unwrap_or(0);
            let end = value[close..].find(between).map_or(bare.len(), |length| at + ending.len() + close + length + 1);
            had |= start == at && ending.starts_with('p');
            bare.replace_range(start..end, "");
        }
    }
    (bare, had)
}
