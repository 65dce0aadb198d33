//! A link's URL, parsed once so that both drivers give it the same meaning.

use std::path::PathBuf;
use std::time::Duration;

use engine_contract::{Error, LinkSpec, Result, Secret, names};
use engine_ssh::ENTRANCE;
use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use url::{Host, Url};

const KNOWN: [&str; 7] = ["ssl-mode", "sslmode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "connect-timeout"];

const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Tls {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Debug)]
pub struct Options {
    pub host: String,
    pub port: u16,
    socket: Option<PathBuf>,
    user: String,
    password: Option<Secret>,
    pub database: Option<String>,
    pub tls: Tls,
    authority: Option<PathBuf>,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    pub connect_timeout: Duration,
}

fn decoded(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| Error::new("the URL is not valid UTF-8"))?;
    Ok(text.into())
}

fn tls_mode(word: &str) -> Result<Tls> {
    Ok(match word.to_lowercase().replace('_', "-").as_str() {
        "disabled" | "disable" => Tls::Disabled,
        "preferred" | "prefer" => Tls::Preferred,
        "required" | "require" => Tls::Required,
        "verify-ca" => Tls::VerifyCa,
        "verify-identity" | "verify-full" => Tls::VerifyIdentity,
        _ => {
            return Err(Error::new("the URL's `ssl-mode` is not a known mode")
                .help("use `disabled`, `preferred`, `required`, `verify-ca` or `verify-identity`"));
        }
    })
}

impl Options {
    pub fn parse(spec: &LinkSpec) -> Result<Self> {
        let form = "write it as `mysql://user@host:3306/database`";
        let url = Url::parse(spec.url.expose());
        let url = url.map_err(|error| Error::new(format!("the URL is not valid: {error}")).help(form))?;
        if url.cannot_be_a_base() {
            return Err(Error::new("the URL has no `//`").help(form));
        }
        let (mut tls, mut authority, mut certificate, mut key, mut socket) = (None, None, None, None, None);
        let mut seconds = 15;
        for (name, value) in url.query_pairs() {
            let path = || Some(spec.base.join(&*value));
            match name.to_lowercase().replace('_', "-").as_str() {
                "ssl-mode" | "sslmode" => tls = Some(tls_mode(&value)?),
                "ssl-ca" | "sslca" => authority = path(),
                "ssl-cert" | "sslcert" => certificate = path(),
                "ssl-key" | "sslkey" => key = path(),
                "socket" => socket = path(),
                "connect-timeout" => {
                    let parsed = value.parse::<u32>().ok().filter(|seconds| *seconds > 0);
                    seconds = parsed.ok_or_else(|| Error::new("`connect-timeout` must be a number of seconds"))?;
                }
                _ => {
                    let message = format!("the URL has an unknown option `{name}`");
                    return Err(Error::new(message).help(names::suggest(&name, KNOWN)));
                }
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(Error::new("`ssl-cert` and `ssl-key` go together").help("give both in the URL"));
        }
        if socket.is_some() && spec.ssh.is_some() {
            return Err(Error::new("a `socket` cannot be reached through `ssh`").help("give the URL a host and a port"));
        }
        // As in the `mysql` client, naming an authority asks for it to be checked.
        let tls = tls.unwrap_or(if authority.is_some() { Tls::VerifyCa } else { Tls::Preferred });
        let database = decoded(url.path().trim_start_matches('/'))?;
        Ok(Self {
            host: match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                Some(host) => host.to_string(),
                None => "localhost".into(),
            },
            port: url.port().unwrap_or(3306),
            tls: if socket.is_some() { Tls::Disabled } else { tls },
            socket,
            user: if url.username().is_empty() { "root".into() } else { decoded(url.username())? },
            password: spec.password.clone().filter(|password| !password.expose().is_empty()),
            database: Some(database).filter(|name| !name.is_empty()),
            authority,
            identity: certificate.zip(key),
            connect_timeout: Duration::from_secs(seconds.into()),
        })
    }

    pub fn require_files(&self, link: &str) -> Result<()> {
        let own = self.identity.iter().flat_map(|(certificate, key)| [("ssl-cert", certificate), ("ssl-key", key)]);
        let mut files = own.chain(self.authority.iter().map(|authority| ("ssl-ca", authority)));
        files.try_for_each(|(option, path)| engine_sql::require_tls_file(link, option, path))
    }

    /// Where the server is, for messages.
    pub fn address(&self) -> String {
        match &self.socket {
            Some(path) => path.display().to_string(),
            None => format!("{}:{}", self.host, self.port),
        }
    }

    /// The session is left as the server makes it, so that a user's SQL means what it does in their own client.
    /// `entrance` is the port of a tunnel, through which TLS still checks the server's own name.
    pub fn for_sqlx(&self, entrance: Option<u16>) -> MySqlConnectOptions {
        let mut options = MySqlConnectOptions::new()
            .host(&self.host)
            .port(self.port)
            .username(&self.user)
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false)
            .statement_cache_capacity(0)
            .disable_statement_logging()
            .ssl_mode(match self.tls {
                Tls::Disabled => MySqlSslMode::Disabled,
                Tls::Preferred => MySqlSslMode::Preferred,
                Tls::Required => MySqlSslMode::Required,
                Tls::VerifyCa => MySqlSslMode::VerifyCa,
                Tls::VerifyIdentity => MySqlSslMode::VerifyIdentity,
            });
        if let Some(port) = entrance {
            options = options.host(&ENTRANCE.to_string()).port(port).tls_sni_servername(&self.host);
        }
        if let Some(password) = &self.password {
            options = options.password(password.expose());
        }
        if let Some(database) = &self.database {
            options = options.database(database);
        }
        if let Some(socket) = &self.socket {
            options = options.socket(socket);
        }
        if let Some(authority) = &self.authority {
            options = options.ssl_ca(authority);
        }
        if let Some((certificate, key)) = &self.identity {
            options = options.ssl_client_cert(certificate).ssl_client_key(key);
        }
        options
    }

    /// With no database: a target names its tables in full, and may have to create the database first.
    pub fn for_mysql_async(&self, tls: Option<SslOpts>, entrance: Option<u16>) -> OptsBuilder {
        OptsBuilder::default()
            .ip_or_hostname(&self.host)
            .resolved_ips(entrance.map(|_| vec![ENTRANCE]))
            .tcp_port(entrance.unwrap_or(self.port))
            .socket(self.socket.as_ref().map(|path| path.to_string_lossy()))
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .user(Some(&self.user))
            .pass(self.password.as_ref().map(Secret::expose))
            .client_found_rows(true)
            // Given these two, the driver spends no round trip on asking for them.
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(crate::pool::PATIENCE as usize))
            .ssl_opts(tls)
    }

    pub fn tls_for_mysql_async(&self) -> Option<SslOpts> {
        let verify = self.tls >= Tls::VerifyCa;
        let mut roots = Vec::new();
        if verify {
            // The same authorities that `sqlx` trusts.
            roots.extend(rustls_native_certs::load_native_certs().certs.iter().map(|root| root.to_vec().into()));
            roots.extend(self.authority.clone().map(Into::into));
        }
        let identity = self.identity.clone().map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
        let tls = SslOpts::default()
            .with_disable_built_in_roots(!roots.is_empty())
            .with_root_certs(roots)
            .with_client_identity(identity)
            .with_danger_accept_invalid_certs(!verify)
            .with_danger_skip_domain_validation(self.tls != Tls::VerifyIdentity);
        (self.tls != Tls::Disabled).then_some(tls)
    }
}
