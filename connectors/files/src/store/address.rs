//! The URL of a remote store.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use engine_contract::{Error, Result, Secret};
use percent_encoding::percent_decode_str;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Address {
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: Option<u16>,
    /// Scheme, host and port, with which every path begins.
    pub origin: String,
    /// From after the first slash.
    pub path: String,
    /// How long one call may go unanswered.
    pub timeout: Duration,
    options: BTreeMap<String, String>,
    base: PathBuf,
}

fn decoded(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| Error::new("the URL is not UTF-8 once decoded").help("write `%` as `%25`"))
}

impl Address {
    /// `known` names the store's options.
    pub fn parse(url: &str, password: Option<&Secret>, base: &Path, known: &[&str]) -> Result<Self> {
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        let scheme = scheme.to_ascii_lowercase();
        let server = if scheme.starts_with("s3") { "bucket" } else { "host:port" };
        let malformed = |problem: &str| {
            Error::new(format!("the URL {problem}")).help(format!("write `{scheme}://{server}/folder`"))
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, server) =
            authority.rsplit_once('@').map_or((None, authority), |(user, server)| (Some(user), server));
        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| malformed("has a port that is no number"))?)),
            None => (server, None),
        };
        if host.is_empty() && scheme != "hdfs" {
            return Err(malformed("names no server or bucket"));
        }
        let mut options = BTreeMap::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if name != "timeout" && !known.contains(&name) {
                let known: String = known.iter().map(|name| format!("`{name}`, ")).collect();
                return Err(Error::new(format!("the URL has the unknown option `{name}`"))
                    .help(format!("`{scheme}` takes {known}`timeout`")));
            }
            options.insert(name.to_owned(), decoded(value)?);
        }
        let seconds = |text: &String| text.strip_suffix('s')?.parse::<u16>().ok().filter(|seconds| *seconds > 0);
        let wrong = || Error::new("the URL's `timeout` is not a number of seconds").help("write `timeout=120s`");
        let timeout = options.get("timeout").map(|text| seconds(text).ok_or_else(wrong)).transpose()?;
        Ok(Self {
            user: user.filter(|user| !user.is_empty()).map(decoded).transpose()?,
            password: password.cloned(),
            host: host.trim_matches(['[', ']']).into(),
            port,
            origin: format!("{scheme}://{server}"),
            // Hadoop and the AWS tools take a path as it is written.
            path: if scheme.contains("ftp") { decoded(path)? } else { path.into() },
            timeout: timeout.map_or(TIMEOUT, |seconds| Duration::from_secs(seconds.into())),
            options,
            base: base.into(),
        })
    }

    pub fn root(&self) -> PathBuf {
        format!("{}/{}", self.origin, self.path.trim_end_matches('/')).into()
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn choice(&self, name: &str, values: [&str; 2]) -> Result<Option<&str>> {
        match self.option(name) {
            Some(value) if !values.contains(&value) => Err(Error::new(format!("the URL's `{name}` is not understood"))
                .help(format!("write `{name}={}` or `{name}={}`", values[0], values[1]))),
            value => Ok(value),
        }
    }

    /// An option that names a local file, from the manifest's folder or from `~`.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        let path = self.option(name)?;
        let home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        Some(home.unwrap_or_else(|| self.base.join(path)))
    }

    /// A path without its origin, and with no slash at either end.
    pub fn key(&self, path: &Path) -> io::Result<String> {
        let outside = || io::Error::new(ErrorKind::InvalidInput, "the path leads out of the link's server or bucket");
        let mut names = Vec::new();
        for part in path.strip_prefix(&self.origin).map_err(|_| outside())?.components() {
            match part {
                Component::Normal(name) => names.push(name.to_str().ok_or(ErrorKind::InvalidFilename)?),
                Component::ParentDir => drop(names.pop().ok_or_else(outside)?),
                _ => {}
            }
        }
        Ok(names.join("/"))
    }
}
