//! Opens an SSH connection: checks the server's key, and logs in.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Reply};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};

use crate::store::address::Address;
use crate::store::net::{lost, refusal, variable};

pub type Connection = Handle<HostCheck>;

pub struct HostCheck {
    /// As `ssh-keyscan` takes it.
    server: String,
    files: Vec<PathBuf>,
    known: Vec<PublicKey>,
}

#[derive(Debug)]
pub struct Failure(io::Error);

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => Self(io::Error::other(error)),
            _ => Self(lost(error)),
        }
    }
}

impl HostCheck {
    fn new(address: &Address, port: u16) -> io::Result<Self> {
        let usual = || home("known_hosts").into_iter().chain(["/etc/ssh/ssh_known_hosts".into()]).collect();
        let files: Vec<PathBuf> = address.file("known_hosts").map_or_else(usual, |file| vec![file]);
        let mut known = Vec::new();
        for file in &files {
            let keys = known_host_keys_path(&address.host.to_lowercase(), port, file).map_err(|error| {
                refusal(
                    format!("`{}` has a key that cannot be read: {error}", file.display()),
                    "mend or remove its line",
                )
            })?;
            known.extend(keys.into_iter().map(|(_, key)| key));
        }
        Ok(Self { server: format!("-p {port} {}", address.host), files, known })
    }

    fn is_revoked(&self, key: &PublicKey) -> bool {
        let spelled = key.to_openssh().unwrap_or_default();
        let lists = |line: &str| line.split_whitespace().nth(3) == spelled.split(' ').nth(1);
        let mut texts = self.files.iter().filter_map(|file| std::fs::read_to_string(file).ok());
        texts.any(|text| text.lines().any(|line| line.starts_with("@revoked") && lists(line)))
    }
}

impl client::Handler for HostCheck {
    type Error = Failure;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let (print, file) = (key.fingerprint(HashAlg::Sha256), self.files[0].display());
        let (problem, fix) = if self.is_revoked(key) {
            ("is revoked", "ask the server's owner for a new key".into())
        } else if self.known.iter().any(|known| known.key_data() == key.key_data()) {
            return Ok(true);
        } else if self.known.is_empty() {
            let add = format!("`ssh-keyscan {} >> {file}`", self.server);
            ("is unknown", format!("if the server's owner confirms it, run {add}; `?known_hosts=` names another file"))
        } else {
            (
                "has changed",
                format!("this may be another server; if its owner confirms the key, replace it in `{file}`"),
            )
        };
        Err(Failure(refusal(format!("the server's host key {problem}: {print}"), fix)))
    }
}

fn home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".ssh").join(name))
}

pub async fn connect(address: &Address) -> io::Result<Connection> {
    let port = address.port.unwrap_or(22);
    let check = HostCheck::new(address, port)?;
    let mut config = client::Config::default();
    (config.nodelay, config.keepalive_interval) = (true, Some(address.timeout / 2));
    // A server has keys of several kinds, and shows the first kind that it is asked for.
    let is_known = |kind: &Algorithm| {
        let is_rsa = matches!(kind, Algorithm::Rsa { .. });
        check.known.iter().any(|key| key.algorithm() == *kind || (is_rsa && key.algorithm().is_rsa()))
    };
    config.preferred.key.to_mut().sort_by_key(|kind| !is_known(kind));
    let connected = client::connect(Arc::new(config), (address.host.as_str(), port), check).await;
    let user = address.user.clone().or_else(|| ["USER", "LOGNAME"].into_iter().find_map(variable));
    let user = user.ok_or_else(|| refusal("the URL names no user", "write `sftp://user@host/folder`"))?;
    let mut login = Login { connection: connected.map_err(|failure| failure.0)?, user };
    if login.run(address).await? {
        return Ok(login.connection);
    }
    let fix = "give the link a `password`, name a key with `?key_file=`, or add one to the SSH agent";
    Err(refusal(format!("the server refused the login of `{}`", login.user), fix))
}

struct Login {
    connection: Connection,
    user: String,
}

impl Login {
    async fn run(&mut self, address: &Address) -> io::Result<bool> {
        let mut password = address.password.as_ref().map(|secret| secret.expose());
        let named = address.file("key_file");
        if let Some(file) = &named
            && self.by_key(load(file, &mut password)?).await?
        {
            return Ok(true);
        }
        if let Some(password) = password {
            return self.by_password(password).await;
        }
        if named.is_some() {
            return Ok(false);
        }
        if self.by_agent().await? {
            return Ok(true);
        }
        for file in ["id_ed25519", "id_ecdsa", "id_rsa"].into_iter().filter_map(home) {
            if let Ok(key) = load(&file, &mut None)
                && self.by_key(key).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn hash_for(&self, kind: Algorithm) -> io::Result<Option<HashAlg>> {
        if !kind.is_rsa() {
            return Ok(None);
        }
        Ok(self.connection.best_supported_rsa_hash().await.map_err(lost)?.unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn by_key(&mut self, key: PrivateKey) -> io::Result<bool> {
        let hash = self.hash_for(key.algorithm()).await?;
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
        Ok(self.connection.authenticate_publickey(&self.user, key).await.map_err(lost)?.success())
    }

    async fn by_agent(&mut self) -> io::Result<bool> {
        let Ok(mut agent) = AgentClient::connect_env().await else { return Ok(false) };
        for identity in agent.request_identities().await.unwrap_or_default() {
            let AgentIdentity::PublicKey { key, .. } = identity else { continue };
            let hash = self.hash_for(key.algorithm()).await?;
            let outcome = self.connection.authenticate_publickey_with(&self.user, key, hash, &mut agent).await;
            if outcome.is_ok_and(|outcome| outcome.success()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Some servers take a password only as the answer to a prompt.
    async fn by_password(&mut self, password: &str) -> io::Result<bool> {
        let Self { connection, user } = self;
        let others = match connection.authenticate_password(&*user, password).await.map_err(lost)? {
            client::AuthResult::Success => return Ok(true),
            client::AuthResult::Failure { remaining_methods, .. } => remaining_methods,
        };
        if !others.contains(&russh::MethodKind::KeyboardInteractive) {
            return Ok(false);
        }
        let mut reply = connection.authenticate_keyboard_interactive_start(&*user, None).await;
        let mut password = Some(password.to_owned());
        while let Ok(Reply::InfoRequest { prompts, .. }) = &reply {
            let Some(answers) = prompts.iter().map(|_| password.take()).collect() else { break };
            reply = connection.authenticate_keyboard_interactive_respond(answers).await;
        }
        Ok(matches!(reply, Ok(Reply::Success)))
    }
}

/// A password that unlocks the key is taken, so that it is not sent to the server.
fn load(file: &Path, password: &mut Option<&str>) -> io::Result<PrivateKey> {
    let key = russh::keys::load_secret_key(file, None).or_else(|_| russh::keys::load_secret_key(file, password.take()));
    key.map_err(|error| {
        let fix = "`key_file` names a private key, from the manifest's folder; the link's `password` is its passphrase";
        refusal(format!("the key `{}` cannot be used: {error}", file.display()), fix)
    })
}
